"""Gives back the GPU memory of a large case, since other workers share the card."""

import gc

import torch

# What torch may keep cached beyond what it could not give back the last time.
SPARE_BYTES = 1 << 30

_floor = 0


def release_spare_memory() -> None:
    global _floor
    if torch.cuda.memory_reserved() > _floor + SPARE_BYTES:
        gc.collect()
        torch.cuda.empty_cache()
        _floor = torch.cuda.memory_reserved()
