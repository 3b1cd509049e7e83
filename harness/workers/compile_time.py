"""Measures how long a case waits for compilers, so that a search's clock can leave that out."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import Any

from triton.runtime.jit import JITFunction

from specdiff.harness.hooks import patch_library

ACTS_FOR_CODE_UNDER_TEST = True


@contextmanager
def timing_compilers() -> Iterator[list[float]]:
    """Yields the seconds of each wait for Triton, the CuTe DSL, or a program such as ninja."""
    waits: list[float] = []

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def call(*args: object, **kwargs: object) -> Any:
            started, outer = time.monotonic(), len(waits)
            try:
                return function(*args, **kwargs)
            finally:
                waits[outer:] = [time.monotonic() - started]  # Triton runs programs too.

        return call

    # Only FA4 and a few others load it, and `compile` is an instance of a class.
    compiler = getattr(sys.modules.get("cutlass.cute"), "compile", None)
    cute = type(compiler)
    with (
        patch_library(cute, __call__=timed(cute.__call__)) if compiler else nullcontext(),
        patch_library(JITFunction, _do_compile=timed(JITFunction._do_compile)),
        patch_library(subprocess.Popen, communicate=timed(subprocess.Popen.communicate)),
    ):
        yield waits
