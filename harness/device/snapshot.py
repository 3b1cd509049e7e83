"""Tells which of many tensors changed, in a few calls of torch."""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor

from specdiff.harness.transfers import differs


class Snapshot:
    """Copies named tensors now and again at `close`. Those of one type share a copy."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        alike: dict[object, dict[str, Tensor]] = defaultdict(dict)
        for name, tensor in tensors.items():
            alike[tensor.device, tensor.dtype][name] = tensor
        self._groups = list(alike.values())
        self._before = self._after = [_Copy(group) for group in self._groups]

    def close(self) -> list[Tensor]:
        """Flags, still on their devices, of which one is set if any tensor has changed."""
        self._after = [_Copy(group) for group in self._groups]
        return [
            differs(old.values, new.values) if old.shapes == new.shapes else torch.tensor(True)
            for old, new in zip(self._before, self._after, strict=True)
        ]

    def changed(self) -> list[str]:
        """The names of the tensors that had changed at `close`. Waits for the device."""
        return [
            name
            for group, old, new in zip(self._groups, self._before, self._after, strict=True)
            for name, one, other in zip(group, old.parts(), new.parts(), strict=True)
            if differs(one, other)
        ]


class _Copy:
    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.shapes = [tensor.shape for tensor in tensors.values()]
        self.values = torch.cat([tensor.flatten() for tensor in tensors.values()])

    def parts(self) -> list[Tensor]:
        flat = torch.split(self.values, [shape.numel() for shape in self.shapes])
        return [part.view(shape) for part, shape in zip(flat, self.shapes, strict=True)]
