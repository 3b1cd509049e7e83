"""Readies Triton's interpreter, which runs SGLang's own Triton kernels on a CPU."""

from types import SimpleNamespace
from typing import Any

from triton.runtime import interpreter

from specdiff.harness.graphs import as_kernel


def prepare_interpreter() -> None:
    interpreter.GridExecutor.__call__ = as_kernel(interpreter.GridExecutor.__call__)
    patch_language, patched = interpreter._patch_lang, set()

    # The interpreter swaps all of `triton.language` in at every call and out again after it,
    # which is most of its time. This process never compiles, so once is enough.
    def patch_language_once(function: Any) -> SimpleNamespace:
        if function.__module__ not in patched:
            patched.add(function.__module__)
            patch_language(function)
        return SimpleNamespace(restore=lambda: None)

    interpreter._patch_lang = patch_language_once
