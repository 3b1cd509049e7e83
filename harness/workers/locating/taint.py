"""Follows one wrong number from tensor to tensor, back to the line that gave it."""

from collections import ChainMap
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from specdiff.harness.sglang_adapter.loop.hidden import HIDDEN_SIZE, unpacked
from specdiff.harness.trace.suspect import Suspect
from specdiff.reports.records import Origin

MOST_ELEMENTS = 1 << 12


class _Read(NamedTuple):
    """A tensor, and its values at one moment."""

    tensor: torch.Tensor
    places: torch.Tensor  # a view with an element at the address of each value
    values: Any


class _Source(NamedTuple):
    origin: Origin | None
    chosen: bool  # the right number was at hand there, and was passed over


class Taint(TorchDispatchMode):
    """Copies pass the blame on. It stays with the first line that had the right number and gave
    the wrong one, or else with the line that made the wrong one."""

    def __init__(self, suspect: Suspect, here: Callable[[], Origin | None]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._wrong, self._right, self._here = suspect.wrong, suspect.right, here
        self._reader = _states_in if suspect.kind == "hidden" else _numbers_in
        self._sources: dict[int, _Source] = {}  # by address

    def __torch_dispatch__(
        self, func: Any, types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        before = self.read(tree_leaves((args, kwargs)))
        result = func(*args, **(kwargs or {}))
        self.note(before, tree_leaves(result))
        return result

    def read(self, values: Iterable[Any]) -> list[_Read]:
        tensors = (one for one in values if isinstance(one, torch.Tensor) and one.numel())
        with _disable_current_modes():
            return list(filter(None, map(self._reader, tensors)))

    def origin_of(self, tensor: torch.Tensor, index: int | None = None) -> Origin | None:
        """Of the wrong number at this index of the flattened tensor; by default, of the first."""
        known = {} if not (found := self.read([tensor])) else self._known(found[0])
        source = next(iter(known.values()), None) if index is None else known.get(index)
        return source.origin if source else None

    def note(self, before: list[_Read], results: Iterable[Any]) -> None:
        """An operation, or a kernel, has read `before`. It may have written those too."""
        given = {one.tensor.untyped_storage().data_ptr() for one in before}
        fresh = (
            t for t in self.read(results) if t.tensor.untyped_storage().data_ptr() not in given
        )
        changes = [(one, one.values == self._wrong) for one in fresh]
        for old, new in zip(before, self.read(one.tensor for one in before), strict=False):
            if old.values.shape == new.values.shape:
                changes.append((new, (new.values == self._wrong) & (old.values != self._wrong)))
        for written, wrong in changes:
            if places := np.flatnonzero(wrong).tolist():
                sources = self._blamed(before, written, places)
                self._sources.update(zip(_addresses(written, places), sources, strict=True))

    def _blamed(self, inputs: list[_Read], written: _Read, places: list[int]) -> list[_Source]:
        """An input of the same size is taken to act element by element."""
        alike = [one for one in inputs if len(one.values) == len(written.values)]
        others = [one for one in inputs if one.tensor is not written.tensor]
        copied = ChainMap(*map(self._known, alike))
        source = next((found for one in others for found in self._known(one).values()), None)
        dropped = self._right not in written.values and any(self._right in o.values for o in others)
        here = self._here()

        def blamed(index: int) -> _Source:
            chosen = dropped or any(one.values[index] == self._right for one in alike)
            return source if source and (source.chosen or not chosen) else _Source(here, chosen)

        return [copied.get(index) or blamed(index) for index in places]

    def _known(self, one: _Read) -> dict[int, _Source]:
        """The source of each of its wrong numbers that has one, by index."""
        places = np.flatnonzero(one.values == self._wrong).tolist()
        found = zip(places, map(self._sources.get, _addresses(one, places)), strict=True)
        return {index: source for index, source in found if source}


def _numbers_in(tensor: torch.Tensor) -> _Read | None:
    """Tokens, positions or indices."""
    if tensor.dtype in (torch.int32, torch.int64) and tensor.numel() <= MOST_ELEMENTS:
        return _Read(tensor, tensor, np.array(tensor.cpu().numpy()).ravel())
    return None


def _states_in(tensor: torch.Tensor) -> _Read | None:
    """Hidden states, each of which counts as the one digest that it carries."""
    if tensor.is_floating_point() and tensor.dim() > 1 and tensor.shape[-1] % HIDDEN_SIZE == 0:
        firsts, rows = tensor[..., 0], tensor.flatten(0, -2)
        if len(rows) <= MOST_ELEMENTS:
            return _Read(tensor, firsts, unpacked(rows.float())[0].cpu().numpy())
    return None


def _addresses(one: _Read, places: list[int]) -> list[int]:
    tensor, indices = one.places, np.array(places, np.int64)
    offsets = np.dot(tensor.stride() or (0,), np.unravel_index(indices, tensor.shape or (1,)))
    return list(map(int, tensor.data_ptr() + offsets * tensor.element_size()))
