"""The line of SGLang that is running, and the names that its source gives to things."""

import linecache
import re
import sys
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import NamedTuple


class Site(NamedTuple):
    file: str
    line: int
    function: str


# By a code object's id and an instruction. Hashing the code, or finding its line, takes too long.
_known: dict[tuple[int, int], tuple[CodeType, Site]] = {}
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
    code = frame.f_code
    if (key := (id(code), frame.f_lasti)) not in _known:
        _known[key] = code, Site(code.co_filename, frame.f_lineno, code.co_qualname)
    return _known[key][1]


def place(site: Site) -> str:
    return f"{Path(site.file).name}:{site.line}"


def assigned_name(site: Site) -> str:
    """The variable that the statement there assigns to, if any."""
    depth = 0
    for number in range(site.line, max(site.line - _LOOKBACK, 0), -1):
        line = linecache.getline(site.file, number)
        depth += line.count("(") - line.count(")") if number < site.line else 0
        if (found := _ASSIGNED.match(line)) and (number == site.line or depth > 0):
            return found[1]
    return ""
