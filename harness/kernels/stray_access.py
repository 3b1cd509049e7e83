"""Stops an interpreted kernel before it writes, or reads an index, outside its tensors.

Either would damage the worker at random, and a later case might take the blame. Reads of whole
blocks are let through, since kernels read ahead and drop what they do not need.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from triton.runtime import interpreter

from specdiff.harness.faults import Violation
from specdiff.harness.hooks import patch_library


class _Launched:
    """The memory of a kernel that is running."""

    def __init__(self, name: str, arguments: tuple[Any, ...]) -> None:
        self._name, self._arguments = name, arguments

    @cached_property
    def _spans(self) -> list[range]:
        flat = (x for one in self._arguments for x in (one if isinstance(one, tuple) else (one,)))
        storages = (x.untyped_storage() for x in flat if isinstance(x, torch.Tensor))
        return [range(s.data_ptr(), s.data_ptr() + s.nbytes()) for s in storages]

    def check(self, verb: str, first: int, last: int) -> None:
        if not any(first in span and last in span for span in self._spans):
            message = f"the Triton kernel {self._name} {verb} outside its tensors"
            raise Violation("bounds", f"stray access in {self._name}", message)


_running: list[_Launched] = []
_NEAR_NULL = 1 << 16


def keeps_to_its_tensors() -> bool:
    """Whether the running kernel has made no pointer from a number."""
    return bool(_running)


def install() -> None:
    executor, builder = interpreter.GridExecutor, interpreter.InterpreterBuilder
    memory = interpreter._interpreter
    launch, load, store = executor.__call__, memory.load, memory.store

    def noted(self: Any, *args: Any, **kwargs: Any) -> Any:
        _running[:] = [_Launched(self.fn.__name__, (*args, *kwargs.values()))]
        try:
            return launch(self, *args, **kwargs)
        except interpreter.InterpreterError as error:
            cause: BaseException = error
            while isinstance(cause, interpreter.InterpreterError) and cause.__cause__:
                cause = cause.__cause__  # Each nested kernel wraps it once.
            if isinstance(cause, Violation):
                raise cause from None
            raise
        finally:
            _running.clear()

    def checked_load(pointers: Any, mask: Any, other: Any, dtype: Any) -> Any:
        if _running and pointers.size == 1 and np.dtype(dtype).kind == "i" and np.all(mask):
            _running[0].check("reads", pointers.item(), pointers.item())
        elif _running and pointers.size and pointers.item(0) < _NEAR_NULL and np.any(mask):
            _running[0].check("reads", pointers.item(0), pointers.item(0))  # of an empty tensor
        return load(pointers, mask, other, dtype)

    def checked_store(pointers: Any, values: Any, mask: Any) -> None:
        if _running and (addresses := pointers[np.asarray(mask, bool)]).size:
            _running[0].check("writes", int(addresses.min()), int(addresses.max()))
        store(pointers, values, mask)

    patch_library(executor, __call__=noted)
    patch_library(memory, load=checked_load, store=checked_store)
    patch_library(builder, create_int_to_ptr=_trusting(builder.create_int_to_ptr))
    patch_library(builder, create_bitcast=_trusting(builder.create_bitcast))


def _trusting(convert: Callable[..., Any]) -> Callable[..., Any]:
    """Ends the checks of a kernel that makes pointers from numbers, which may lead anywhere."""

    def converted(self: Any, source: Any, to: Any) -> Any:
        if to.scalar.is_ptr() and not source.dtype.scalar.is_ptr():
            _running.clear()
        return convert(self, source, to)

    return converted
