"""What a worker does for a witness: it writes the checkpoints, and scores the servers' replies."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from specdiff.cases.case import Case
from specdiff.cases.models.configs import target_config
from specdiff.cases.models.tiny import VOCAB_SIZE, WINNERS, text_of
from specdiff.harness.backends.record import Backend
from specdiff.harness.hooks import Function, wrap
from specdiff.harness.lane import Lane
from specdiff.harness.oracles.model.agreement import Question
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.record import SCHEDULER
from specdiff.harness.sglang_adapter.models.loading import Checkpoint
from specdiff.harness.sglang_adapter.models.plain import PlainServer, plain_server
from specdiff.harness.sglang_adapter.models.weights import normal
from specdiff.harness.sglang_adapter.models.witness_weights import seeded_for_a_witness
from specdiff.harness.trace.events import COLUMNS

LARGEST = 100.0  # the error of a logprob that is no number
_BY_PARAMETER = "model-rank-0-part-0.safetensors"  # as `--load-format sharded_state` reads it


class _Loaded(BaseException):
    """Ends a server's start, once it has its models."""


@wrap(f"{SCHEDULER}.init_memory_pools")
def _stopping(make_pools: Function, scheduler: Any) -> None:
    raise _Loaded


def write(backend: Backend, pair: Case, lane: Lane, folder: Path) -> None:
    """Writes the weights into `folder`'s subfolders, which have their configs."""
    with (
        suppress(_Loaded),
        _stopping.apply(),
        plain_server(backend, pair, lane, seeded_for_a_witness),
    ):
        pass
    target, *drafts = current.history.checkpoints
    _save([target], folder / "target")
    if (folder / "draft").exists():
        _save(drafts, folder / "draft")
    if (lora := folder / "lora" / "adapter_config.json").exists():
        rank = json.loads(lora.read_text())["r"]
        save_file(_lora_for(target, rank), lora.with_name("adapter_model.safetensors"))


def _save(checkpoints: list[Checkpoint], folder: Path) -> None:
    if checkpoints[0].layout.names is None:
        file, tensors = _BY_PARAMETER, dict(checkpoints[0].model.state_dict())
    else:
        file = "model.safetensors"
        tensors = {name: tensor for one in checkpoints for name, tensor in one.tensors()}
    save_file({name: t.cpu().contiguous().clone() for name, t in tensors.items()}, folder / file)


def _lora_for(target: Checkpoint, rank: int) -> dict[str, Tensor]:
    tensors = {}
    for name, weight in target.values.items():
        if found := re.fullmatch(r"(.*\.o_proj)\.weight", name):
            rows, columns = weight.shape
            for half, shape in (("A", (rank, columns)), ("B", (rows, rank))):
                own = f"base_model.model.{found[1]}.lora_{half}.weight"
                drawn = normal(own, shape, torch.device("cpu")) * shape[1] ** -0.5
                tensors[own] = drawn.to(weight.dtype)
    return tensors


def score(backend: Backend, pair: Case, lane: Lane, folder: Path) -> None:
    """Writes NAME.scores.json for each NAME.replies.json, by prefills without speculation."""
    width = text_of(target_config(pair))["hidden_size"]
    with plain_server(backend, pair, lane, seeded_for_a_witness) as plain:
        for file in folder.glob("*.replies.json"):
            scores: dict[str, list[float]] = {"gaps": [], "logprob_errors": [], "state_errors": []}
            for reply in json.loads(file.read_text()):
                for name, more in _scored(plain, reply, width):
                    scores[name] += more
            (folder / file.name.replace(".replies.", ".scores.")).write_text(json.dumps(scores))


def _scored(
    plain: PlainServer, reply: dict[str, Any], width: int
) -> Iterator[tuple[str, Iterable[float]]]:
    if not (tokens := [min(max(token, 0), VOCAB_SIZE - 1) for token in reply["tokens"]]):
        return
    answer = plain(Question(reply["prompt"] + tokens[:-1], len(tokens)))
    yield (
        "gaps",
        (max(row) - row[token] for row, token in zip(answer.logprobs, tokens, strict=True)),
    )
    for sent, right in zip(reply["logprobs"], answer.logprobs, strict=False):
        errors = torch.tensor(sent) - torch.tensor(right)[list(WINNERS)]
        yield "logprob_errors", [float(errors.abs().nan_to_num(LARGEST, LARGEST).max())]
    if (states := reply["hidden_states"]) is not None:
        for state, right in zip(states, answer.hidden[-len(tokens) :], strict=False):
            # With some drafts, the states of inner layers take the last one's place.
            yield "state_errors", [_error(state[:COLUMNS], right) if len(state) == width else 0.0]
        yield "state_errors", [1.0] * (len(tokens) - len(states))


def _error(state: list[float], right: list[float]) -> float:
    served, exact = torch.tensor(state), torch.tensor(right)
    return float(((served - exact).norm() / exact.norm()).nan_to_num(1, 1))
