"""ReplaySSM's form of a state: a checkpoint, and a ring with the updates that have followed it."""

from typing import Any

import torch
from torch import Tensor

from specdiff.harness.observation import STATE_POISON

RING_LENGTH = 4
# At each multiple of this length, the radix cache may take a GDN checkpoint without its ring.
FLUSH_INTERVAL = 3


def fill_ring(cache: Any, cursors: Tensor, slots: list[int], seed: int) -> None:
    """Gives each slot some updates that change nothing, and poison after them."""
    cursors.zero_()
    cache.replayssm_g.zero_()
    cache.replayssm_k.fill_(1)
    cache.replayssm_d.fill_(STATE_POISON)
    for slot in slots:
        cursors[slot] = filled = (seed + slot) % RING_LENGTH
        cache.replayssm_d[slot, :, :filled] = 0


def whole_states(cache: Any, cursors: Tensor) -> Tensor:
    """[slots, heads, values, keys]: each checkpoint with its ring's updates applied."""
    states: Tensor = cache.temporal.clone()
    group = states.shape[1] // cache.replayssm_k.shape[1]
    for slot, filled in enumerate(cursors.tolist()):
        for at in range(filled):
            decay = cache.replayssm_g[slot, :, at].exp().reshape(states.shape[1], 1, -1)
            key = torch.repeat_interleave(cache.replayssm_k[slot, :, at], group, 0)
            update = cache.replayssm_d[slot, :, at, :, None] * key[:, None]
            states[slot] = states[slot] * decay + update
    return states
