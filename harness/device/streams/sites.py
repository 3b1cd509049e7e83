"""The line of SGLang that is running, and the names that its source gives to things."""

import linecache
import re
import sys
from functools import cache
from pathlib import Path
from types import CodeType, FrameType

Site = tuple[CodeType, int]
_LOOKBACK = 6  # lines, for an assignment that spans several
_ASSIGNED = re.compile(r"\s*(?:\w+\.)*(\w+)(?:\[.*\])?(?:, [\w., ]+)?(?:: [^=]+)? = ")
# They only pass a call on, so their caller says more.
_HELPERS = ("/sglang/kernels/", "/sglang/jit_kernel/", "/srt/utils/")


@cache
def package_of(file: str) -> str:
    """`sglang`, `specdiff`, or nothing for a library."""
    if file.startswith(tuple(f"{p}/" for p in getattr(sys.modules.get("sglang"), "__path__", ()))):
        return "sglang"
    own = Path(__file__).parents[3]
    ours = any(file.startswith(f"{own / part}/") for part in ("harness", "reference"))
    return "specdiff" if ours else ""


@cache
def _tells(file: str) -> bool:
    return package_of(file) == "sglang" and not any(helper in file for helper in _HELPERS)


def running() -> Site:
    first = sys._getframe(1)
    frame: FrameType | None = first
    while frame and not _tells(frame.f_code.co_filename):
        frame = frame.f_back
    frame = frame or first
    return frame.f_code, frame.f_lineno


def place(site: Site) -> str:
    return f"{Path(site[0].co_filename).name}:{site[1]}"


def assigned_name(site: Site) -> str:
    """The variable that the statement there assigns to, if any."""
    depth = 0
    for number in range(site[1], max(site[1] - _LOOKBACK, 0), -1):
        line = linecache.getline(site[0].co_filename, number)
        depth += line.count("(") - line.count(")") if number < site[1] else 0
        if (found := _ASSIGNED.match(line)) and (number == site[1] or depth > 0):
            return found[1]
    return ""
