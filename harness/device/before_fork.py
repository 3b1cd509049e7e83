"""Lets SGLang be imported without starting CUDA, which does not survive a fork."""

import ctypes
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import torch

from specdiff.harness.hooks import patch_library

_NOT_INITIALIZED = 3


@contextmanager
def answering_for_cuda() -> Iterator[None]:
    """Inside it, torch's questions about the GPU are answered from what a child process saw."""
    asking = True

    def answering(real: Callable[..., Any], answer: Callable[[], object]) -> Callable[..., Any]:
        # A module may keep the function that it imported.
        return lambda *args, **kwargs: answer() if asking else real(*args, **kwargs)

    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        seen, cuda = child.submit(_properties), torch.cuda
        with patch_library(
            cuda,
            current_device=answering(cuda.current_device, lambda: 0),
            get_device_properties=answering(cuda.get_device_properties, seen.result),
        ):
            try:
                yield
            finally:
                asking = False


def _properties() -> SimpleNamespace:
    found = torch.cuda.get_device_properties(0)
    values = {name: getattr(found, name) for name in dir(found) if not name.startswith("_")}
    return SimpleNamespace(**{n: v if isinstance(v, int) else str(v) for n, v in values.items()})


def cuda_has_started() -> bool:
    count = ctypes.c_int()
    return bool(
        ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(count)) != _NOT_INITIALIZED
    )
