"""Gives back the GPU memory of a large case, since other workers share the card."""

import gc

import torch

from specdiff.harness.sglang_adapter.current import current

# What torch may keep cached beyond what it could not give back the last time. Passes are quick, and
# reuse their workspaces. A server's are garbage in cycles, beside which the next one makes its own.
SPARE_BYTES, SPARE_AFTER_A_HISTORY = 1 << 30, 1 << 28

_floor = 0


def release_spare_memory() -> None:
    global _floor
    spare = SPARE_AFTER_A_HISTORY if current.history else SPARE_BYTES
    current.play(None)
    if torch.cuda.memory_reserved() > _floor + spare:
        gc.collect()
        torch.cuda.empty_cache()
        _floor = torch.cuda.memory_reserved()
