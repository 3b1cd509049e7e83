"""Seeded models of real classes, and what `transformers` makes of a server's output."""

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from specdiff.reference.tiny_llama import save_eagle_draft

# Attention outweighs the last token, so a wrong key changes the next token.
_GAINS = {"o_proj": 2.0, "down_proj": 0.5}
_SINK = 1.5  # about the weight of all keys of a short request


def write(folder: Path, config: Mapping[str, Any], noise: float = 0.0) -> None:
    """Writes the model. `noise` makes a draft: the same weights, each off by that share."""
    model = _seeded(config, noise).to(getattr(torch, config["dtype"]))
    model.save_pretrained(folder)
    if whole := config.get("part_of"):
        outer = transformers.AutoConfig.for_model(**whole, text_config=model.config.to_dict())
        outer.save_pretrained(folder)


def write_eagle_draft(folder: Path, config: Mapping[str, Any]) -> None:
    model = _seeded(config).to(getattr(torch, config["dtype"]))
    save_eagle_draft(model, folder)


def score(
    config: Mapping[str, Any], prompts: Sequence[list[int]], replies: Sequence[Mapping[str, Any]]
) -> tuple[list[float], list[float]]:
    """For each emitted token, how far its logit lies under the best, in float32.

    Also the relative error of each hidden state that a request asked for; 1 for a missing one.
    """
    model, gaps, errors = _seeded(config), [], []
    for prompt, reply in zip(prompts, replies, strict=True):
        tokens, judged = reply["tokens"], slice(len(prompt) - 1, None)
        exact = model(torch.tensor([prompt + tokens[:-1]]), output_hidden_states=True)
        logits = exact.logits[0, judged]
        gaps += (logits.amax(1) - logits[range(len(tokens)), tokens]).tolist()
        if (sent := reply["hidden_states"]) is not None:
            errors += _errors(exact.hidden_states[-1][0, judged], sent)
    return gaps, errors


def _errors(exact: Tensor, sent: Sequence[list[float]]) -> list[float]:
    served = torch.zeros_like(exact)
    for row, state in zip(served, sent, strict=False):
        row.copy_(torch.tensor(state))
    errors: Tensor = (served - exact).norm(dim=1) / exact.norm(dim=1)
    return errors.nan_to_num(1, 1).tolist()


def _seeded(config: Mapping[str, Any], noise: float = 0.0) -> Any:
    """A weight depends only on its name and shape, so classes that share those agree in part."""
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    settings = {name: value for name, value in config.items() if name != "part_of"}
    cap = settings.get("attn_logit_softcapping")
    # A cap matters only to scores that pass it.
    gains = _GAINS | {"q_proj": 2.0 * cap if cap else 1.0}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(**settings),
            dtype=torch.float32,
            attn_implementation="eager",  # The others drop the cap.
        )
    for name, weight in model.eval().requires_grad_(False).named_parameters():
        random = torch.Generator().manual_seed(zlib.crc32(name.encode()))
        drawn, error = torch.randn(2, *weight.shape, generator=random)
        if name.endswith("embed_tokens.weight"):
            weight.copy_(drawn / getattr(model.get_input_embeddings(), "embed_scale", 1))
        elif name.endswith("sinks"):
            weight.copy_(_SINK + drawn / 2)
        elif name == "model.norm.weight" and model.config.tie_word_embeddings:
            weight.sub_(2 * (drawn > 0))  # Otherwise each token would predict itself.
        elif name.endswith(".weight") and weight.dim() > 1:
            gain = gains.get(name.split(".")[-2], 1) * weight.shape[-1] ** -0.5
            weight.copy_(gain * (drawn + noise * error))
        weight.copy_(weight.bfloat16().half())  # Exact in either type that a server may load.
    return model
