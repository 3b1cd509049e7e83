"""A short cut for the interpreter's signed index arithmetic, which is most of a metadata kernel."""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import triton.language as tl
from triton.runtime.interpreter import TensorHandle

# Those that NumPy promotes, broadcasts and wraps as Triton does. Division is not among them.
OPERATIONS = ("add", "sub", "mul", "and", "lt", "le", "gt", "ge")
_SIGNED = ("int32", "int64")
_TYPES = {"i4": tl.int32, "i8": tl.int64, "b1": tl.int1}


def install() -> None:
    """After the interpreter has patched `triton.language`."""
    for name in OPERATIONS:
        method = f"__{name}__"
        shortened = _short_cut(getattr(operator, method), getattr(tl.core.tensor, method))
        setattr(tl.core.tensor, method, shortened)


def _short_cut(operation: Callable[[Any, Any], Any], long_way: Callable[..., Any]) -> Any:
    def method(self: Any, other: Any, **options: Any) -> Any:
        right = other.value if type(other) is tl.constexpr else other
        if type(right) is tl.core.tensor and right.dtype.name in _SIGNED:
            block, right = self.shape or right.shape, right.handle.data
        elif type(right) is int and abs(right) < 1 << 31:
            block = self.shape
        else:
            return long_way(self, other, **options)
        if self.dtype.name not in _SIGNED:
            return long_way(self, other, **options)
        data = operation(self.handle.data, right)
        result = object.__new__(tl.core.tensor)
        vars(result).update(_fields(data.dtype.str[1:], data.shape if block else ()))
        result.handle = TensorHandle(data, result.dtype)
        return result

    method.__wrapped__ = long_way  # type: ignore[attr-defined]
    return method


@cache
def _fields(kind: str, shape: tuple[int, ...]) -> dict[str, Any]:
    scalar = _TYPES[kind]
    return dict(vars(tl.core.tensor(None, tl.block_type(scalar, list(shape)) if shape else scalar)))
