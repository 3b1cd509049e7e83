"""What a registered test file imports. The markers are read from its text, as SGLang does."""

import sys

import pytest

from specdiff.ci.registry import node_of


def register_cuda_ci(
    est_time: float, *, stage: str, runner_config: str, disabled: str | None = None
) -> None:
    """Runs the file on a GPU class. `est_time` is in seconds; `disabled` is a reason not to."""


def register_cpu_ci(est_time: float, suite: str, *, disabled: str | None = None) -> None:
    """Runs the file emulated, in that suite of SGLang's too."""


def register_emulated_ci(est_time: float) -> None:
    """Runs the file emulated. SGLang does not know this marker, and so leaves the file out."""


def run_file(file: str) -> int:
    """Runs `python3 FILE [Class.method]... [-f] [pytest options]`, as SGLang's runner calls it."""
    # To pytest-xdist, -f means looping for ever.
    words = ["-x" if word in ("-f", "--failfast") else word for word in sys.argv[1:]]
    start = next((i for i, word in enumerate(words) if word != "-x"), len(words))
    end = next((i for i in range(start, len(words)) if words[i].startswith("-")), len(words))
    nodes = [node_of(file, selector) for selector in words[start:end] or [""]]
    return pytest.main([*nodes, *words[:start], *words[end:]])
