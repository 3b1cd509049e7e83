"""Turns off Triton's tuning: a CPU cannot time a kernel, and a GPU would compile dozens of each."""

from functools import cache
from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import autotuner
from triton.runtime.errors import OutOfResources

from specdiff.harness.hooks import patch_library


@cache
def skip_tuning() -> None:
    """A tuned kernel gets the first of its configurations that can run."""
    run = autotuner.Autotuner.run

    def run_first(tuner: Any, *args: object, **kwargs: object) -> object:
        configs = tuner.untried_configs = getattr(tuner, "untried_configs", list(tuner.configs))
        while True:
            tuner.configs = configs[:1]
            try:
                return run(tuner, *args, **kwargs)
            except (OutOfResources, CompileTimeAssertionFailure):
                if len(configs) == 1:
                    raise
                del configs[0]

    patch_library(autotuner.Autotuner, run=run_first)
