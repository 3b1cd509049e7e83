"""Short cuts for the interpreter's commonest operations: arithmetic, loads, stores and casts.

Triton spends most of an operation on its operands' types, and little on their values. So the first
use of each combination of types takes Triton's long way, which checks them and gives the result's
type. The values always come from a NumPy formula. Where there is none, the long way does it all.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter

from specdiff.harness.hooks import patch_library

Formula = Callable[..., Any]

_TENSOR, _HANDLE = tl.core.tensor, interpreter.TensorHandle
_ARITHMETIC: dict[str, Formula] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    # Triton rounds a quotient towards zero.
    "floordiv": lambda left, right: (left - np.fmod(left, right)) // right,
    "mod": np.fmod,
}
_BITWISE: dict[str, Formula] = {"and": np.bitwise_and, "or": np.bitwise_or}
_COMPARISONS: dict[str, Formula] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_BINARY = _ARITHMETIC | _BITWISE | _COMPARISONS
OPERATIONS = tuple(_BINARY)
# With these types a Python number acts just as a tensor of its value does.
_PLAIN = {"int1", "int32", "int64", "fp32"}
_EVERY = np.ones(1, bool)


def install() -> None:
    """Installs the short cuts. Call it after the interpreter has patched `triton.language`."""
    patch_library(_TENSOR, __init__=_remembering(_TENSOR.__init__))
    patch_library(tl.core.block_type, __init__=_remembering_blocks(tl.core.block_type.__init__))
    patch_library(interpreter.interpreter_semantic, to_tensor=_to_tensor)
    for name, formula in _BINARY.items():
        _shorten(_TENSOR, f"__{name}__", _binary, formula)
    for name, formula in _ARITHMETIC.items():
        _shorten(_TENSOR, f"__r{name}__", _binary, partial(_swapped, formula))
    _shorten(_TENSOR, "to", _cast)
    _shorten(_TENSOR, "__getitem__", _with_new_axes)
    _shorten(tl, "maximum", _binary, np.maximum)
    _shorten(tl, "minimum", _binary, np.minimum)
    _shorten(tl, "where", _where)
    _shorten(tl, "arange", _arange)
    _shorten(tl, "load", _load)
    _shorten(tl, "store", _store)


def _shorten(owner: object, name: str, short_cut: Callable[..., Any], *details: object) -> None:
    long_way = getattr(owner, name)
    shortened = short_cut(long_way, *details)
    shortened.__wrapped__ = long_way
    patch_library(owner, **{name: shortened})


def _swapped(formula: Formula, right: Any, left: Any) -> Any:
    return formula(left, right)


def _to_tensor(value: Any, check_type: bool = True) -> Any:
    if type(value) is _TENSOR:
        return value
    number = value.value if type(value) is tl.constexpr else value
    if type(number) in (int, float, bool):
        return _constant(number)
    semantic = interpreter.interpreter_semantic
    return type(semantic).to_tensor(semantic, value, check_type)


@lru_cache(maxsize=4096, typed=True)
def _constant(number: float) -> Any:
    semantic = interpreter.interpreter_semantic
    return type(semantic).to_tensor(semantic, number)


def _like(model: Any, data: Any) -> Any:
    """A tensor of `model`'s type. The constructors would check that type again."""
    handle, result = object.__new__(_HANDLE), object.__new__(_TENSOR)
    handle.data, handle.dtype, handle.attr = data, model.dtype, {}
    result.__dict__ = model.__dict__.copy()
    result.handle = handle
    return result


def _binary(long_way: Callable[..., Any], formula: Formula) -> Any:
    known: dict[tuple[str, str], tuple[Formula | None, Any]] = {}

    def operation(x: Any, y: Any, *more: Any, **options: Any) -> Any:
        left = x if type(x) is _TENSOR else _to_tensor(x, False)
        right = y if type(y) is _TENSOR else _to_tensor(y, False)
        if more or options or type(left) is not _TENSOR or type(right) is not _TENSOR:
            return long_way(x, y, *more, **options)
        types = left.type.name, right.type.name
        if types not in known:
            known[types] = _fitted(formula, left.dtype, right.dtype), long_way(x, y)
        fitted, model = known[types]
        # A number over 32 bits does not widen an int32 as a tensor would: Triton refuses it.
        if fitted is None or (right is not y and right.dtype is tl.int64):
            return long_way(x, y)
        return _like(model, fitted(left.handle.data, right.handle.data))

    return operation


def _fitted(formula: Formula, left: Any, right: Any) -> Formula | None:
    """The formula with Triton's promotions for these types, or None if they are not plain."""
    if left.is_ptr() and right.name in ("int32", "int64") and formula is np.add:
        width = np.array([max(1, left.element_ty.primitive_bitwidth // 8)], np.uint64)
        return lambda base, offset: base + width * offset.astype(np.uint64)
    names = {left.name, right.name}
    if not names <= _PLAIN or ("int1" in names and formula not in _BITWISE.values()):
        return None
    divides = np.divide in (formula, *getattr(formula, "args", ()))
    if names != {"fp32"} and ("fp32" in names or divides):
        return lambda x, y: formula(x.astype(np.float32), y.astype(np.float32))
    return formula


def _where(long_way: Callable[..., Any]) -> Any:
    known: dict[tuple[str | None, ...], Any] = {}

    def where(condition: Any, x: Any, y: Any, **options: Any) -> Any:
        operands = [_to_tensor(operand) for operand in (condition, x, y)]
        test, left, right = (operand.dtype.name for operand in operands)
        if test != "int1" or left != right or left not in _PLAIN:
            return long_way(condition, x, y)
        if (types := _types_of(*operands)) not in known:
            known[types] = long_way(condition, x, y)
        return _like(known[types], np.where(*[operand.handle.data for operand in operands]))

    return where


def _is_number(dtype: Any) -> bool:
    return dtype.name in ("int1", "int8", "uint8", "int32", "int64", "fp32", "fp16", "bf16")


def _converted(value: Any, dtype: Any) -> Any:
    if value.dtype.name == dtype.name:
        return value.handle.data
    if value.dtype.name == "bf16" and dtype.name == "fp32":  # It is a float's upper half.
        return (value.handle.data.astype(np.uint32) << 16).view(np.float32)
    if "bf16" not in (value.dtype.name, dtype.name):
        return value.handle.data.astype(interpreter._get_np_dtype(dtype))
    return interpreter.interpreter_builder.cast_impl(value.handle, dtype).data


def _spread(data: Any, shape: tuple[int, ...]) -> Any:
    if data.shape == shape:
        return data
    spread = np.empty(shape, data.dtype)
    spread[...] = data
    return spread


def _cast(long_way: Callable[..., Any]) -> Any:
    known: dict[tuple[str, str], Any] = {}

    def cast(self: Any, dtype: Any, *more: Any, **options: Any) -> Any:
        plain = type(dtype) is tl.dtype and _is_number(dtype) and _is_number(self.dtype)
        if more or options or not plain or dtype.name == "int1":
            return long_way(self, dtype, *more, **options)
        if (types := (self.type.name, dtype.name)) not in known:
            known[types] = long_way(self, dtype)
        return _like(known[types], _converted(self, dtype))

    return cast


def _with_new_axes(long_way: Callable[..., Any]) -> Any:
    known: dict[tuple[str, str], Any] = {}

    def index(self: Any, axes: Any, **options: Any) -> Any:
        if (types := (self.type.name, repr(axes))) not in known:
            known[types] = long_way(self, axes)
        model = known[types]
        return _like(model, self.handle.data.reshape(model.handle.data.shape))

    return index


def _arange(long_way: Callable[..., Any]) -> Any:
    remembered = lru_cache(maxsize=256)(long_way)

    def arange(start: Any, end: Any, **options: Any) -> Any:
        return (remembered if type(start) is type(end) is int else long_way)(start, end)

    return arange


def _types_of(*operands: Any) -> tuple[str | None, ...]:
    return tuple([None if operand is None else operand.type.name for operand in operands])


def _is_plain_access(pointer: Any, mask: Any, value: Any) -> bool:
    return (
        type(pointer) is _TENSOR
        and type(pointer.dtype) is tl.pointer_type
        and _is_number(pointer.dtype.element_ty)
        and (mask is None or (type(mask) is _TENSOR and mask.dtype.name == "int1"))
        and (value is None or (type(value) is _TENSOR and _is_number(value.dtype)))
    )


def _in_memory(pointer: Any) -> Any:
    """The type of what a pointer points to. A boolean takes a byte."""
    element = pointer.dtype.element_ty
    return tl.int8 if element.name == "int1" else element


def _load(long_way: Callable[..., Any]) -> Any:
    known: dict[tuple[str | None, ...], Any] = {}

    def load(pointer: Any, mask: Any = None, other: Any = None, *more: Any, **options: Any) -> Any:
        filler = None if other is None else _to_tensor(other, False)
        if more or options or not _is_plain_access(pointer, mask, filler):
            return long_way(pointer, mask, other, *more, **options)
        if (types := _types_of(pointer, mask, filler)) not in known:
            known[types] = long_way(pointer, mask, other)
        model, element = known[types], _in_memory(pointer)
        shape, kind = model.handle.data.shape, interpreter._get_np_dtype(element)
        data = interpreter._interpreter.load(
            _spread(pointer.handle.data, shape),
            _spread(_EVERY if mask is None else mask.handle.data, shape),
            _spread(np.zeros(1, kind) if filler is None else _converted(filler, element), shape),
            kind,
        )
        return _like(model, data != 0 if model.dtype.name == "int1" else data)

    return load


def _store(long_way: Callable[..., Any]) -> Any:
    known: dict[tuple[str | None, ...], Any] = {}

    def store(pointer: Any, value: Any, mask: Any = None, *more: Any, **options: Any) -> Any:
        stored = _to_tensor(value)
        if more or options or not _is_plain_access(pointer, mask, stored):
            return long_way(pointer, value, mask, *more, **options)
        if (types := _types_of(pointer, mask, stored)) not in known:
            shapes = [x.handle.data.shape for x in (pointer, mask, stored) if x is not None]
            known[types] = long_way(pointer, value, mask), np.broadcast_shapes(*shapes)
        nothing, shape = known[types]
        interpreter._interpreter.store(
            _spread(pointer.handle.data, shape),
            _spread(_converted(stored, _in_memory(pointer)), shape),
            _spread(_EVERY if mask is None else mask.handle.data, shape),
        )
        return nothing

    return store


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
