"""Reads what real models compute in a batch, and scripts the drafts that a verify gets."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from specdiff.harness.faults import HarnessFault
from specdiff.harness.hooks import Function, replace_on, wrap
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.record import SPECULATIVE
from specdiff.harness.trace.events import COLUMNS, Computed, DraftCall, Rows

ACTS_FOR_CODE_UNDER_TEST = True
RUNNER = "sglang.srt.model_executor.model_runner:ModelRunner"
_STAGES, _LOG_SIZE, _HEADER = ("prefill", "step", "extend"), 1 << 21, 8

# From a request's index, its root's position, and its verify's tokens and parents: other tokens.
Scripting = Callable[[int, int, list[int], list[int]], list[int]]


class DraftLog:
    """The drafts' outputs. It is kept on the device, so graphs write it too."""

    def __init__(self, device: str) -> None:
        self._numbers = torch.zeros(_LOG_SIZE, device=device)
        self._count = torch.zeros((), dtype=torch.int64, device=device)

    def write(self, model: int, batch: Any, tokens: Tensor, output: Any) -> None:
        mode = batch.forward_mode
        is_step = mode.is_decode() or mode.is_target_verify()
        stage = "step" if is_step else "extend" if mode.is_draft_extend_v2() else "prefill"
        nothing = self._numbers[:0, None]
        logits, hidden = output.next_token_logits, output.hidden_states if is_step else None
        logits, hidden = (
            nothing if t is None else t.flatten(1)[:, :COLUMNS] for t in (logits, hidden)
        )
        tokens = tokens if is_step else nothing
        sizes = (
            model,
            _STAGES.index(stage),
            batch.batch_size,
            len(tokens),
            *logits.shape,
            *hidden.shape,
        )
        header = (self._numbers.new_full((1,), size) for size in sizes)
        entry = torch.cat([*header, *(part.flatten().float() for part in (tokens, logits, hidden))])
        places = self._count + torch.arange(len(entry), device=entry.device)
        self._numbers.index_copy_(0, places % _LOG_SIZE, entry)
        self._count += len(entry)

    def clear(self) -> None:
        self._count.zero_()

    def calls(self, requests: int) -> list[list[DraftCall]]:
        """Each request's. A graph's padding follows the real rows."""
        if (count := int(self._count)) > _LOG_SIZE:
            raise HarnessFault(f"the drafts gave {count} numbers in one batch")
        rest, calls = self._numbers[:count].cpu(), [list[DraftCall]() for _ in range(requests)]
        while len(rest):
            model, stage, size, tokens, *shapes = map(int, rest[:_HEADER])
            lengths = [_HEADER, tokens, shapes[0] * shapes[1], shapes[2] * shapes[3]]
            _, fed, logits, hidden, rest = rest.split([*lengths, len(rest) - sum(lengths)])
            parts = (fed.long(), logits.view(shapes[:2]), hidden.view(shapes[2:]))
            for row, own in enumerate(calls):
                shares = (part[row * (n := len(part) // size) :][:n].tolist() for part in parts)
                own.append(DraftCall(model, _STAGES[stage], *shares))
        return calls


class Outputs:
    def __init__(self, device: str, scripting: Scripting | None = None) -> None:
        self.log, self.scripting, self.drafts = DraftLog(device), scripting, 0
        self.logits: Tensor | None = None
        self.verifies: list[tuple[list[int], list[int], list[int]]] = []
        self.proposal: Tensor | None = None  # DSPARK's, which it reads again after the verify

    def clear(self) -> None:
        self.log.clear()
        self.logits, self.verifies, self.proposal = None, [], None

    def computed(self, requests: list[int]) -> list[Computed]:
        width = len(self.verifies[0][0]) if self.verifies else 1
        rows: Rows = [] if self.logits is None else self.logits.float().tolist()
        verifies = self.verifies or [([], [], [])] * len(requests)
        parts = zip(requests, self.log.calls(len(requests)), verifies, strict=True)
        return [
            Computed(request, rows[row * width :][:width], drafts, *verify)
            for row, (request, drafts, verify) in enumerate(parts)
        ]


@wrap(f"{RUNNER}.load_model", must_run=True)
def _logging_drafts(load: Function, runner: Any) -> None:
    load(runner)
    if runner.is_draft_worker:
        outputs, forward = current.history.outputs, runner.model.forward
        outputs.drafts = model = outputs.drafts + 1

        @wraps(forward)
        def logged(
            input_ids: Tensor, positions: Tensor, forward_batch: Any, *args: Any, **more: Any
        ) -> Any:
            tokens = input_ids.clone()
            output = forward(input_ids, positions, forward_batch, *args, **more)
            outputs.log.write(model, forward_batch, tokens, output)
            return output

        replace_on(runner.model, forward=logged)


@wrap(f"{RUNNER}.forward")
def _keeping_logits(forward: Function, runner: Any, *args: Any, **kwargs: Any) -> Any:
    result = forward(runner, *args, **kwargs)
    logits = result.logits_output.next_token_logits
    if not runner.is_draft_worker and logits is not None:
        current.history.outputs.logits = logits.clone()  # Penalties change them in place.
    return result


@wrap(f"{SPECULATIVE}.dspark_components.dspark_draft:DraftBlockProposer.propose")
def _keeping_the_proposal(propose: Function, *args: Any, **kwargs: Any) -> Any:
    proposal = propose(*args, **kwargs)
    current.history.outputs.proposal = proposal.draft_block.draft_tokens
    return proposal


@wrap("sglang.srt.sampling.sampling_pipeline:SamplingPipeline.bind_verify")
def _scripting(bind: Function, pipeline: Any, batch: Any, rows: Any) -> Any:
    """Every worker comes here between its draft and its verify."""
    history, drafted = current.history, rows.draft_tokens
    if not batch.reqs:  # An idle rank of DP attention.
        return bind(pipeline, batch, rows)
    outputs, roots = history.outputs, rows.positions.view(drafted.shape)[:, 0].tolist()
    for row, (request, proposed) in enumerate(
        zip(history.indices(batch.reqs), drafted.tolist(), strict=True)
    ):
        parents, tokens = _parents(rows, row), proposed
        if outputs.scripting:
            tokens = outputs.scripting(request, roots[row], proposed, parents)
        outputs.verifies.append((tokens, parents, proposed))
    with torch.inference_mode(drafted.is_inference()):
        drafted.copy_(torch.tensor([tokens for tokens, _, _ in outputs.verifies]))
    if (proposal := outputs.proposal) is not None:
        with torch.inference_mode(proposal.is_inference()):
            proposal.copy_(drafted[:, 1:])
    if current.case.algorithm == "ngram":  # It masks a grammar by its own copy on the host.
        history.scheduler.draft_worker.staged_tree_parts[1].flat[:] = drafted.flatten().tolist()
    return bind(pipeline, batch, rows)


def _parents(rows: Any, row: int) -> list[int]:
    parents = list(range(-1, rows.draft_tokens.shape[1] - 1))
    if rows.next_child is not None:
        siblings = rows.next_sibling[row].tolist()
        for parent, child in enumerate(rows.next_child[row].tolist()):
            for _ in parents:  # A wrong link must not make this endless.
                if child > parent:
                    parents[child], child = parent, siblings[child]
    return parents


READING = (_logging_drafts, _keeping_logits, _keeping_the_proposal, _scripting)
