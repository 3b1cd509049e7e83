"""A `torch` that makes every tensor on the CPU, for modules that hard-code the device "cuda"."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from specdiff.harness.device.graphs import Recording

_FACTORIES = ("zeros", "empty", "ones", "full", "arange", "tensor")


class _CPUCuda:
    """`torch.cuda`, with streams that do nothing and graphs that are recordings."""

    CUDAGraph, Event = Recording, torch.cpu.Event

    def __getattr__(self, name: str) -> Any:
        return getattr(torch.cuda, name)

    def Stream(self, *args: object, **kwargs: object) -> torch.cpu.Stream:
        return torch.cpu.Stream()

    current_stream = Stream

    def stream(self, stream: object) -> AbstractContextManager[None]:
        return nullcontext()

    def graph_pool_handle(self) -> None:
        return None

    def graph(self, graph: Recording, **pool_and_stream: object) -> Recording:
        return graph


class CPUTorch:
    cuda = _CPUCuda()

    def __getattr__(self, name: str) -> Any:
        found = getattr(torch, name)
        if name not in _FACTORIES:
            return found

        def on_the_cpu(*args: Any, **kwargs: Any) -> Any:
            return found(*args, **kwargs | {"device": "cpu", "pin_memory": False})

        return on_the_cpu
