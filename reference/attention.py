"""Softmax attention, written for clarity."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from specdiff.reference.masks import Reach, visible
from specdiff.reference.tokens import Tokens

# Queries are taken in blocks of about this many scores, so memory grows linearly with the keys.
BLOCK_SCORES = 1 << 23

# Some of the queries, and [queries, keys]: what they see.
Mask = tuple[slice, Tensor]


@dataclass(frozen=True)
class Scoring:
    """How dot products become weights. `sinks` is one logit per head that adds to the divisor.

    Past position `temperature_len`, capped scores are multiplied by log(position) / log(that).
    """

    scale: float
    softcap: float = 0.0
    sinks: Tensor | None = None
    temperature_len: int = 0


def masks_of(tokens: Tokens, reach: Reach, heads: int, device: torch.device) -> Iterator[Mask]:
    rows = max(1, BLOCK_SCORES // (tokens.keys * heads))
    for start in range(0, tokens.new, rows):
        queries = slice(start, start + rows)
        yield queries, visible(tokens, reach, queries, device)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    masks: Iterable[Mask],
    scoring: Scoring,
    *,
    dtype: torch.dtype = torch.float64,
    weight_dtype: torch.dtype | None = None,
) -> Tensor:
    """q is [new, heads, d], k and v [keys, kv_heads, d]; returns [new, heads, v's d].

    Every intermediate is rounded to `dtype`, and the unnormalised weights also to `weight_dtype`.
    float64 gives the answer; a working dtype gives plain torch's error in that dtype.
    """
    carrier = torch.float64 if dtype == torch.float64 else torch.float32

    def rounded(x: Tensor, to: torch.dtype | None = dtype) -> Tensor:
        return x if to is None else x.to(to).to(carrier)

    kv_heads = k.shape[1]
    grouped, k, v = rounded(q).unflatten(1, (kv_heads, -1)), rounded(k), rounded(v)
    blocks = []
    for queries, seen in masks:
        scores = rounded(torch.einsum("qhgd,khd->hgqk", grouped[queries], k))
        scores = rounded(scores * scoring.scale)
        if scoring.softcap:
            scores = rounded(rounded(torch.tanh(scores / scoring.softcap)) * scoring.softcap)
        if scoring.temperature_len:
            # On a full causal layer, a query sees one key for each earlier position, and its own.
            position = (seen.sum(-1, keepdim=True) - 1).clamp_min(scoring.temperature_len)
            scores = rounded(
                scores * position.to(carrier).log() / math.log(scoring.temperature_len)
            )
        scores = scores.where(seen, -torch.inf)
        top = scores.amax(-1, keepdim=True)
        weights = (scores - top).exp()
        divisor = weights.sum(-1, keepdim=True)
        if scoring.sinks is not None:
            divisor = divisor + (scoring.sinks.to(carrier).view(kv_heads, -1, 1, 1) - top).exp()
        weights = rounded(rounded(weights, weight_dtype) / divisor)
        blocks.append(rounded(torch.einsum("hgqk,khd->qhgd", weights, v)).flatten(1, 2))
    return torch.cat(blocks)
