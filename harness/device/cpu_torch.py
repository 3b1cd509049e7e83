"""A `torch` that makes every tensor on the CPU, for modules that hard-code the device "cuda"."""

from typing import Any

import torch

_FACTORIES = ("zeros", "empty", "ones", "full", "arange", "tensor")


class CPUTorch:
    def __getattr__(self, name: str) -> Any:
        found = getattr(torch, name)
        if name not in _FACTORIES:
            return found

        def on_the_cpu(*args: Any, **kwargs: Any) -> Any:
            return found(*args, **kwargs | {"device": "cpu", "pin_memory": False})

        return on_the_cpu
