"""A short cut for the interpreter's signed index arithmetic, which is most of a metadata kernel."""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

# Those that NumPy promotes, broadcasts and wraps as Triton does. Division is not among them.
OPERATIONS = ("add", "sub", "mul", "and", "lt", "le", "gt", "ge")
_SIGNED = ("int32", "int64")
_TYPES = {"i4": tl.int32, "i8": tl.int64, "b1": tl.int1}
_POINTERS: dict[str, Any] = {}


def install() -> None:
    """Installs the short cuts. Call it after the interpreter has patched `triton.language`."""
    for name in OPERATIONS:
        method = f"__{name}__"
        shortened = _short_cut(getattr(operator, method), getattr(tl.core.tensor, method))
        setattr(tl.core.tensor, method, shortened)
    tl.core.tensor.__init__ = _remembering(tl.core.tensor.__init__)
    tl.core.block_type.__init__ = _remembering_blocks(tl.core.block_type.__init__)


def _short_cut(operation: Callable[[Any, Any], Any], long_way: Callable[..., Any]) -> Any:
    def method(self: Any, other: Any, **options: Any) -> Any:
        right = other.value if type(other) is tl.constexpr else other
        if type(right) is tl.core.tensor and right.dtype.name in _SIGNED:
            block, right = self.shape or right.shape, right.handle.data
        elif type(right) is int and abs(right) < 1 << 31:
            block = self.shape
        else:
            return long_way(self, other, **options)
        if self.dtype.name in _SIGNED:
            data = operation(self.handle.data, right)
            kind = data.dtype.str[1:]
        elif operation is operator.add and type(self.dtype) is tl.pointer_type:
            width = max(1, self.dtype.element_ty.primitive_bitwidth // 8)
            data = self.handle.data + width * np.atleast_1d(right).astype(np.uint64)
            _POINTERS[kind := self.dtype.name] = self.dtype
        else:
            return long_way(self, other, **options)
        result = object.__new__(tl.core.tensor)
        vars(result).update(_fields(kind, data.shape if block else ()))
        result.handle = TensorHandle(data, result.dtype)
        return result

    method.__wrapped__ = long_way  # type: ignore[attr-defined]
    return method


@cache
def _fields(kind: str, shape: tuple[int, ...]) -> dict[str, Any]:
    scalar = _TYPES.get(kind) or _POINTERS[kind]
    return dict(vars(tl.core.tensor(None, tl.block_type(scalar, list(shape)) if shape else scalar)))


def _remembering(build: Callable[..., None]) -> Callable[..., None]:
    """Wraps a tensor's `__init__` to cache its fields by type; only the handle differs."""
    known: dict[str, dict[str, Any]] = {}

    def init(self: Any, handle: Any, type: Any) -> None:
        if type.name not in known:
            build(self, None, type)
            known[type.name] = dict(vars(self))
        vars(self).update(known[type.name], handle=handle)

    return init


def _remembering_blocks(build: Callable[..., None]) -> Callable[..., None]:
    known: dict[tuple[object, ...], dict[str, Any]] = {}

    def init(self: Any, element_ty: Any, shape: Any) -> None:
        key = (element_ty.name, *(getattr(size, "value", size) for size in shape))
        if key not in known:
            build(self, element_ty, shape)
            known[key] = dict(vars(self))
        vars(self).update(known[key])

    return init
