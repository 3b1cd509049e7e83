"""Collects the addresses that an interpreted kernel loads and stores, for the oracle `race`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch._C import DisableTorchFunction
from triton.runtime import interpreter

from specdiff.harness.device.streams.footprints import Pointers
from specdiff.harness.device.streams.launching import declare_pointers
from specdiff.harness.device.streams.placement import Placement
from specdiff.harness.hooks import patch_library


class _Untracked(Pointers):
    def add(self, pointers: Any, mask: Any, size: int) -> None:
        pass


_loads: Pointers = _Untracked()
_stores = _loads


def install(keeps_to_its_tensors: Callable[[], bool]) -> None:
    memory, launch = interpreter._interpreter, interpreter.GridExecutor.__call__
    load, store, update, swap = memory.load, memory.store, memory.atomic_rmw, memory.atomic_cas

    def collecting(self: Any, *args: Any, **kwargs: Any) -> Any:
        global _loads, _stores
        kind = Pointers if Placement.active and Placement.active.is_tracking else _Untracked
        _loads, _stores = kind(), kind()
        with DisableTorchFunction():
            result = launch(self, *args, **kwargs)
            arguments = (*args, *kwargs.values()) if keeps_to_its_tensors() else None
            declare_pointers(arguments, _loads, _stores)
        return result

    def loading(pointers: Any, mask: Any, other: Any, dtype: Any) -> Any:
        _loads.add(pointers, mask, np.dtype(dtype).itemsize)
        return load(pointers, mask, other, dtype)

    def storing(pointers: Any, values: Any, mask: Any) -> None:
        _stores.add(pointers, mask, values.itemsize)
        store(pointers, values, mask)

    def updating(how: Any, pointers: Any, values: Any, mask: Any, *order: Any) -> Any:
        _stores.add(pointers, mask, values.itemsize)
        return update(how, pointers, values, mask, *order)

    def swapping(pointers: Any, expected: Any, values: Any, *order: Any) -> Any:
        _stores.add(pointers, True, values.itemsize)
        return swap(pointers, expected, values, *order)

    patch_library(interpreter.GridExecutor, __call__=collecting)
    patch_library(memory, load=loading, store=storing, atomic_rmw=updating, atomic_cas=swapping)
