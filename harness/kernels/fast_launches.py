"""Spares the interpreter the work that it would repeat at each launch of a kernel."""

import inspect
from collections.abc import Callable
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter

from specdiff.harness.hooks import patch_library

_parameters = cache(inspect.getfullargspec)


def install() -> None:
    # Every tensor is on the host already.
    patch_library(
        interpreter.GridExecutor,
        _init_args_hst=lambda self, args, kwargs: (args, kwargs),
        _restore_args_dev=lambda self, *args: None,
    )
    quicker = {"getfullargspec": _parameters, "getcallargs": _bound}
    patch_library(interpreter, inspect=SimpleNamespace(**vars(inspect) | quicker))
    patch_library(interpreter, _implicit_cvt=_remembering_types(interpreter._implicit_cvt))


def _bound(kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> dict[str, Any]:
    names = _parameters(kernel).args
    if kwargs.keys() == set(names[len(args) :]) and len(args) <= len(names):
        return dict(zip(names, args, strict=False)) | kwargs
    return inspect.getcallargs(kernel, *args, **kwargs)  # It fills in defaults, or refuses.


def _remembering_types(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    integer = lru_cache(maxsize=4096)(convert)
    pointers: dict[torch.dtype, Any] = {}

    def converted(argument: Any) -> Any:
        if type(argument) is int:
            return integer(argument)
        if type(argument) is not torch.Tensor:
            return convert(argument)
        if argument.dtype not in pointers:
            pointers[argument.dtype] = convert(argument).type
        kind, address = pointers[argument.dtype], np.array([argument.data_ptr()], np.uint64)
        return tl.tensor(interpreter.TensorHandle(address, kind), kind)

    return converted
