"""Seeded weights under which faults matter, rounding does not, and the next token is foreseen."""

import math
import re
import zlib
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn

from specdiff.cases.models.records import Tensors
from specdiff.cases.models.tiny import MASK_TOKEN
from specdiff.harness.oracles.model.script import likely_after

# From a parameter's name, its first value, its module, its layout and its model's salt.
Seeding = Callable[[str, Tensor, nn.Module, Tensors, str], Tensor]
EMBEDDING = re.compile(r"(embed_tokens|word_embeddings|\bembeddings)\.weight$")
HEAD = re.compile(r"(lm_head|shared_head\.head)\.weight$")
# Routed experts differ by this much, so that a route which rounding flips is no larger than noise.
EXPERT_SPREAD = 0.02
_POOL = 1_048_573  # A prime, so that no two rows of a matrix are the same.
# A vector's centre and spread. States then remember, and sinks take a share of the attention.
_VECTORS = {
    r"A_log$|dt_bias$|\.A$": (-1.5, 0.3),
    r"sink": (1.5, 0.3),
    r"bias$|\bbase$": (0.0, 0.1),
    r"per_expert_scale": (1.0, EXPERT_SPREAD),
    r"": (1.0, 0.1),
}
# Factors on a matrix that keeps its input's size.
_GAINS = {
    r"down_proj|w2_weight": 0.4,  # What attention adds outweighs what a token's own MLP does.
    r"markov_w2": 256.0,  # These heads show only where they change a proposed token.
    r"successor_codebook": 64.0,
    r"": 1.0,
}


@cache
def _normals(device: torch.device) -> Tensor:
    return torch.randn(_POOL, generator=torch.Generator().manual_seed(0), device="cpu").to(device)


def normal(name: str, shape: torch.Size | tuple[int, ...], device: torch.device) -> Tensor:
    """The same numbers on any device, and at no cost to draw."""
    start, count = zlib.crc32(name.encode()) % _POOL, math.prod(shape)
    pool = _normals(device)
    pool = pool if start + count <= _POOL else pool.repeat((start + count) // _POOL + 1)
    return pool[start : start + count].view(shape)


def seeded(name: str, parameter: Tensor, owner: nn.Module, tensors: Tensors, salt: str) -> Tensor:
    """The value of a parameter that has just been built."""
    if not parameter.is_floating_point():  # A table of experts: each row's are distinct.
        rows = torch.arange(parameter.numel(), device=parameter.device).view(parameter.shape)
        return (rows % 31).to(parameter.dtype)
    scale = math.prod(factor for key, factor in tensors.scales.items() if re.search(key, name))
    return (scale * _value(name, parameter, owner, salt)).to(parameter.dtype)


def _value(name: str, parameter: Tensor, owner: nn.Module, salt: str) -> Tensor:
    shape, device = parameter.shape, parameter.device
    if EMBEDDING.search(name):
        return normal("embedding", shape, device)
    if HEAD.search(name):
        before = sorted(range(MASK_TOKEN), key=likely_after)
        rows = normal("head", shape, device).clone()
        rows[:MASK_TOKEN] = normal("embedding", (MASK_TOKEN, shape[1]), device)[before][: len(rows)]
        rows[MASK_TOKEN:] *= 0.1  # The end of the text is seldom chosen.
        return rows / math.sqrt(shape[1])
    numbers = normal(salt + name, shape, device)
    if re.search(r"\bw(13|2)_weight", name):
        numbers = normal(salt + name + "all", shape[1:], device) + EXPERT_SPREAD * numbers
    if len(shape) > 1 and not name.endswith(("bias", "A_log")):
        gain = next(gain for key, gain in _GAINS.items() if re.search(key, name))
        return gain * numbers / math.sqrt(shape[-1])
    centre, spread = next(pair for key, pair in _VECTORS.items() if re.search(key, name))
    return (0.0 if adds_one(parameter, owner) else centre) + spread * numbers


def adds_one(parameter: Tensor, owner: nn.Module) -> bool:
    """These norms add it if their weight starts at zero. Others may start empty."""
    kind = type(owner).__name__
    if kind == "Gemma3RMSNorm":  # `transformers` has set it to one.
        return True
    return bool(re.search("Gemma|Grouped|GigaChat", kind) and not parameter.any())
