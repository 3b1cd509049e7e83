"""Sparse attention's indexer: it scores each key, and a query attends only to its best."""

import torch
from torch import Tensor


def index_scores(q: Tensor, k: Tensor, weights: Tensor) -> Tensor:
    """[queries, keys], from q: [queries, heads, d], k: [keys, d] and weights: [heads]."""
    by_head = torch.einsum("qhd,kd->qkh", q.double(), k.double()).relu()
    return by_head @ weights.to(by_head)


def selected(seen: Tensor, scores: Tensor, count: int) -> Tensor:
    """Narrows the mask [queries, keys] to each query's `count` best keys."""
    best = scores.where(seen, -torch.inf).topk(min(count, seen.shape[1])).indices
    return seen & torch.zeros_like(seen).scatter_(1, best, True)
