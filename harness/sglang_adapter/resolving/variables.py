"""Finds, in SGLang's source, which of a command's variables reach the code under test."""

import difflib
import re
from pathlib import Path

import sglang

from specdiff.cases.errors import UsageError
from specdiff.cases.serving.limits import may_matter
from specdiff.cases.serving.records import Launch

_ROOT = Path(sglang.__file__).parent / "srt"
_ATTENTION = ("layers/attention", "speculative")
# These also read variables for logs and timeouts, so only the names that may matter count.
_AROUND_IT = ("model_executor", "mem_cache", "managers", "models")
_NEARLY_THE_SAME = 0.94


def read_under_test(launch: Launch) -> tuple[str, ...]:
    """Refuses such a variable if it is misspelt, or is set where the server may not get it."""
    strays = [name for name in launch.strays if not name.startswith("-")]
    if not (launch.variables or strays):
        return ()
    read = _named_in(*_ATTENTION) | {n for n in _named_in(*_AROUND_IT) if may_matter(n.lower())}
    for name in read.intersection(strays):
        raise UsageError(
            f"cannot tell whether the server gets {name}; set it just before the server's command"
        )
    for name in launch.variables.keys() - read:
        meant = difflib.get_close_matches(name, read, 1, _NEARLY_THE_SAME)
        if meant and name not in _named_in(""):
            raise UsageError(f"SGLang reads no variable {name}; did you mean {meant[0]}?")
    return tuple(name for name in launch.variables if name in read)


def _named_in(*folders: str) -> set[str]:
    files = [file for folder in folders for file in (_ROOT / folder).rglob("*.py")]
    return {name for file in files for name in re.findall(r"SGL\w+", file.read_text("utf-8"))}
