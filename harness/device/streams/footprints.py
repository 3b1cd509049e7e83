"""The bytes that an access covers. They are worked out only for accesses that nothing orders."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Offsets = NDArray[np.int64]
Selection = Callable[[Tensor], Tensor]  # of a tensor's elements, those that an operation indexes
NONE: Offsets = np.empty(0, np.int64)


class Footprint(Protocol):
    def offsets(self) -> Offsets:
        """Of each byte from the start of the storage, in any order."""


def _bytes_of(starts: Offsets, size: int) -> Offsets:
    return (starts.reshape(-1, 1) + np.arange(size)).ravel()


class View:
    """A tensor's elements, or some of them. It does not keep the tensor alive."""

    __slots__ = ("_layout", "_selection", "_size")

    def __init__(self, tensor: Tensor, selection: Selection | None = None) -> None:
        self._layout = tensor.shape, tensor.stride(), int(tensor.storage_offset())
        self._size, self._selection = tensor.element_size(), selection

    def offsets(self) -> Offsets:
        shape, strides, first = self._layout
        if not shape.numel():
            return NONE
        last = first + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
        elements = torch.arange(first, last + 1, device="cpu").as_strided(shape, strides)
        chosen = self._selection(elements) if self._selection else elements
        return _bytes_of(chosen.numpy() * self._size, self._size)


class Block(NamedTuple):
    first: int
    length: int

    def offsets(self) -> Offsets:
        return np.arange(self.first, self.first + self.length)


class Pointers:
    """All the loads of an interpreted kernel, or all its stores."""

    def __init__(self) -> None:
        self._blocks: list[tuple[Any, Any, int]] = []

    def add(self, pointers: Any, mask: Any, size: int) -> None:
        self._blocks.append((pointers, mask, size))

    @cached_property
    def addresses(self) -> Offsets:
        by_size: dict[int, list[Offsets]] = {}
        for pointers, mask, size in self._blocks:
            used = np.broadcast_to(np.asarray(mask, bool), pointers.shape)
            by_size.setdefault(size, []).append(pointers[used].astype(np.int64))
        each = (_bytes_of(np.unique(np.concatenate(p)), size) for size, p in by_size.items())
        return np.concatenate([NONE, *each])

    def enter(self, span: range) -> bool:
        first, end = np.searchsorted(self._in_order, (span.start, span.stop))
        return bool(first < end)

    @cached_property
    def _in_order(self) -> Offsets:
        return np.sort(self.addresses)


class Within:
    """Those of a kernel's pointers that lead into one storage."""

    __slots__ = ("_pointers", "_span")

    def __init__(self, pointers: Pointers, span: range) -> None:
        self._pointers, self._span = pointers, span

    def offsets(self) -> Offsets:
        offsets = self._pointers.addresses - self._span.start
        return offsets[(offsets >= 0) & (offsets < len(self._span))]


def common_bytes(one: Footprint, other: Footprint) -> Offsets:
    return np.intersect1d(own, other.offsets()) if len(own := one.offsets()) else NONE
