"""A `torch` that makes every tensor on the CPU, for modules that hard-code the device "cuda"."""

from typing import Any

import torch

from specdiff.harness.device.graphs import Recording
from specdiff.harness.device.streams import clocks
from specdiff.harness.device.streams.placement import Placement

_FACTORIES = ("zeros", "empty", "ones", "full", "arange", "tensor")


class _CPUCuda:
    """`torch.cuda`, with virtual streams, and graphs that are recordings."""

    CUDAGraph = Recording

    def __getattr__(self, name: str) -> Any:
        return clocks.MODULE.get(name) or getattr(torch.cuda, name)

    def graph_pool_handle(self) -> None:
        return None

    def graph(self, graph: Recording, **pool_and_stream: object) -> Recording:
        return graph


class CPUTorch:
    cuda = _CPUCuda()

    def __getattr__(self, name: str) -> Any:
        found = getattr(torch, name)
        if name not in _FACTORIES or Placement.active:
            return found

        def on_the_cpu(*args: Any, **kwargs: Any) -> Any:
            return found(*args, **kwargs | {"device": "cpu", "pin_memory": False})

        return on_the_cpu
