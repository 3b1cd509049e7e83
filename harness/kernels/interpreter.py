"""Readies Triton's interpreter, which runs SGLang's own Triton kernels on a CPU."""

import dataclasses
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime import interpreter

from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.hooks import patch_library
from specdiff.harness.kernels import fast_integers, fast_launches, stray_access, triton_accesses
from specdiff.harness.kernels.tuning import skip_tuning

# NumPy lacks these, so the interpreter holds their bits in integers.
_NARROW = {
    "bf16": (torch.bfloat16, np.uint16),
    "fp8e4nv": (torch.float8_e4m3fn, np.uint8),
    "fp8e5": (torch.float8_e5m2, np.uint8),
}
_LOOPS = (tl.range, tl.static_range)  # the compiler's, which are classes


def prepare_interpreter() -> None:
    triton_accesses.install(stray_access.keeps_to_its_tensors)
    stray_access.install()
    patch_library(interpreter.GridExecutor, __call__=as_kernel(interpreter.GridExecutor.__call__))
    # Its overflow checks assert only in debug mode, but are always computed.
    builder = interpreter.interpreter_builder
    patch_library(builder, options=dataclasses.replace(builder.options, sanitize_overflow=False))
    patch_library(interpreter, _get_np_dtype=_by_name(interpreter._get_np_dtype))
    _swap_language_once()
    fast_launches.install()
    _compute_narrow_floats()
    _assert_in_debug_kernels()
    skip_tuning()
    # The interpreter has no libdevice.
    patch_library(libdevice, log1p=lambda x: tl.log(1 + x), exp=lambda x: tl.exp(x))
    patch_library(libdevice, tanh=lambda x: 1 - 2 / (tl.exp(2 * x) + 1))


def _assert_in_debug_kernels() -> None:
    """A kernel declared with `debug=True` asserts on a GPU. The interpreter ignores that."""
    builder, run = interpreter.interpreter_builder, interpreter.InterpretedFunction.run
    debugging = dataclasses.replace(builder.options, debug=True)

    @as_kernel
    def asserting(kernel: Any, *args: object, **kwargs: object) -> object:
        with patch_library(builder, options=debugging):
            return run(kernel, *args, **kwargs)

    def launched(kernel: Any, *args: object, **kwargs: object) -> object:
        return (asserting if kernel.kwargs.get("debug") else run)(kernel, *args, **kwargs)

    def check(self: object, condition: Any, message: str) -> None:
        if not condition.data.all():
            raise AssertionError(message)

    patch_library(interpreter.InterpretedFunction, run=launched)
    patch_library(interpreter.InterpreterBuilder, create_assert=check)


def _by_name(numpy_dtype: Callable[[Any], Any]) -> Callable[[Any], Any]:
    known: dict[str, Any] = {}

    def remembered(dtype: Any) -> Any:
        if (name := dtype.scalar.name) not in known:
            known[name] = numpy_dtype(dtype)
        return known[name]

    return remembered


def _swap_language_once() -> None:
    patch_language, patched = interpreter._patch_lang, set()

    # The interpreter swaps all of `triton.language` in at every call and out again after it,
    # which is most of its time. This process never compiles, so once is enough.
    def patch_language_once(function: Any) -> SimpleNamespace:
        if function.__module__ not in patched:
            patched.add(function.__module__)
            patch_language(function)
            _follow_aliases(function.__globals__)
            # Triton 3.6 calls int() on an array of one element, which NumPy 2.4 refuses.
            patch_library(tl.core.tensor, __index__=lambda self: int(self.handle.data.item()))
            if len(patched) == 1:
                fast_integers.install()
        return SimpleNamespace(restore=lambda: None)

    patch_library(interpreter, _patch_lang=patch_language_once)


def _follow_aliases(names: dict[str, Any]) -> None:
    """A module that says `exp = tl.exp` has kept the compiler's function. So it is with loops."""
    for name, value in names.items():
        builtin = isinstance(value, FunctionType) and tl.core.is_builtin(value)
        if builtin or any(value is loop for loop in _LOOPS):
            names[name] = getattr(tl, value.__name__, value)


def _widened(handle: Any) -> Any:
    if handle.dtype.scalar.name not in _NARROW:
        return handle
    bits = torch.from_numpy(np.array(handle.data))
    values = bits.view(_NARROW[handle.dtype.scalar.name][0]).float()
    return interpreter.TensorHandle(values.numpy(), tl.float32)


def _rounded(values: Any, dtype: Any) -> Any:
    if dtype.name not in _NARROW:
        return interpreter.TensorHandle(values.astype(interpreter._get_np_dtype(dtype)), dtype)
    narrow, bits = _NARROW[dtype.name]
    rounded = torch.from_numpy(np.array(values, np.float32)).to(narrow)
    return interpreter.TensorHandle(rounded.view(getattr(torch, bits.__name__)).numpy(), dtype)


def _compute_narrow_floats() -> None:
    """Makes the interpreter compute bfloat16 and FP8 as floats, and not on their raw bits."""
    builder, reductions = interpreter.InterpreterBuilder, interpreter.ReduceOps
    binary_op, dot, total = builder.binary_op, builder.create_dot, reductions.sum

    def cast(self: Any, source: Any, to: Any, rounding_mode: object = None) -> Any:
        return _rounded(_widened(source).data, to.scalar)

    def narrow_binary_op(self: Any, left: Any, right: Any, operation: Any) -> Any:
        if left.dtype.scalar.name not in _NARROW:
            return binary_op(self, left, right, operation)
        result = operation(_widened(left).data, _widened(right).data)
        return _rounded(result, tl.int1 if result.dtype == bool else left.dtype.scalar)

    def narrow_dot(self: Any, left: Any, right: Any, *rest: Any) -> Any:
        return dot(self, _widened(left), _widened(right), *rest)

    def narrow_sum(self: Any, tensor: Any) -> Any:
        if tensor.dtype.name not in _NARROW:
            return total(self, tensor)
        result = total(self, tl.core.tensor(_widened(tensor.handle), tl.float32))
        return self.to_tensor(_rounded(result.handle.data, tensor.dtype).data, tensor.dtype)

    patch_library(builder, get_bf16=lambda self, value: _rounded(np.array([value]), tl.bfloat16))
    patch_library(builder, cast_impl=cast, create_fp_to_fp=cast)
    patch_library(builder, binary_op=narrow_binary_op, create_dot=narrow_dot)
    patch_library(reductions, sum=narrow_sum)
