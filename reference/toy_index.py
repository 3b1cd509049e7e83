"""Inputs on which an indexer is exact in FP8 and has no ties.

Each key has a rank in each of a few orders, and each query picks an order. A rank is stored as
digits. Each head reads one digit and is weighted by its place, so the score is the rank.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from specdiff.reference.masks import Reach
from specdiff.reference.toy_models import N, mix

INDEX_DIM, ORDERS, DIGITS, BASE = 128, 4, 5, 16
PLACES = tuple(BASE**digit for digit in range(DIGITS))
# A key's largest number sets its scale. This one is FP8's largest, times 1 or 2.
_LARGEST = 448
_POSITIONS = 512


def index_keys(ranks: Tensor) -> Tensor:
    """[keys, INDEX_DIM], from ranks: [keys, ORDERS]. The second half is left free."""
    digits = torch.stack([ranks // place % BASE for place in PLACES], -1).flatten(1)
    keys = torch.cat([digits, _LARGEST * (1 + ranks[:, :1] % 2)], 1)
    return pad(keys, (0, INDEX_DIM - keys.shape[1])).bfloat16()


def index_queries(orders: Tensor) -> Tensor:
    """[queries, DIGITS, INDEX_DIM], from the order that each query picks."""
    channels = orders[:, None] * DIGITS + torch.arange(DIGITS, device=orders.device)
    return one_hot(channels, INDEX_DIM).bfloat16()


def rank_of(digest: N, position: N, order: int) -> N:
    """A key's rank in a history. No two positions have the same."""
    return mix(digest, order) % 256 * _POSITIONS + position % _POSITIONS


@dataclass(frozen=True)
class Selection(Reach):
    """A history's sparse layer. A query's position picks its order."""

    count: int = 0

    def among(self, digests: list[int], position: int) -> list[int]:
        ranks = [rank_of(digest, at, position % ORDERS) for at, digest in enumerate(digests)]
        return [digest for _, digest in sorted(zip(ranks, digests, strict=True))[-self.count :]]
