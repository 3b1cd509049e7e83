"""Finds, in SGLang's source, which of a command's variables reach the code under test."""

import difflib
import re
from pathlib import Path

import sglang

from specdiff.cases.errors import UsageError
from specdiff.cases.serving.records import Launch

_ROOT = Path(sglang.__file__).parent
_ATTENTION = ("srt/layers/attention", "srt/speculative")
_SERVER = ("srt", "kernels")
# Any other variable that the server reads may matter, as may any that `_ATTENTION` reads.
_HARMLESS = re.compile(
    r"_(LOG|LOGGING|METRICS|TRACE|OTLP|NVTX|PROFILER?|COREDUMP|HEALTH|WARMUP|TIMEOUT|PORT|IP|DIR"
    r"|API_KEY|TOOLS?|NUMA|AFFINITY|MODELSCOPE|JIT_DEEPGEMM|VERSION_CHECK|P2P_CHECK|IS_IN_CI"
    r"|INBALANCE_CHECK|LONGER_CONTEXT_LEN)(_|$)"
)
_NEARLY_THE_SAME = 0.94


def read_under_test(launch: Launch) -> tuple[str, ...]:
    """Refuses such a variable if it is misspelt, or is set where the server may not get it."""
    strays = [name for name in launch.strays if not name.startswith("-")]
    if not (launch.variables or strays):
        return ()
    named = _named_in(*_SERVER)
    read = _named_in(*_ATTENTION) | {name for name in named if not _HARMLESS.search(name)}
    # Older releases also take each under its old prefix.
    read |= {name.replace("SGLANG_", "SGL_", 1) for name in read}
    for name in sorted(read.intersection(strays)):
        raise UsageError(
            f"cannot tell whether the server gets {name}; export it, or pass it with -e, just"
            " before the server's command"
        )
    for name in launch.variables.keys() - read:
        meant = difflib.get_close_matches(name, read, 1, _NEARLY_THE_SAME)
        if meant and name not in named:
            raise UsageError(f"SGLang reads no variable {name}; did you mean {meant[0]}?")
    return tuple(name for name in launch.variables if name in read)


def _named_in(*folders: str) -> set[str]:
    files = [file for folder in folders for file in (_ROOT / folder).rglob("*.py")]
    return {name for file in files for name in re.findall(r"SGL\w+", file.read_text("utf-8"))}
