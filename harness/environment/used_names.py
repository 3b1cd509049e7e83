"""Reads from specdiff's own source which of SGLang's names it uses."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from specdiff import cases

_HARNESS = Path(__file__).parents[1]


def imported_places() -> Iterator[str]:
    """Each name that the adapter imports, as `module:name`."""
    for file in sorted((_HARNESS / "sglang_adapter").rglob("*.py")):
        if file.name == "real_engine.py":  # A program of its own, which needs all of SGLang.
            continue
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("sglang."):
                yield from (f"{node.module}:{alias.name}" for alias in node.names)


def mentioned_words() -> set[str]:
    """Every word that could be one of those names, in the code or in the fixes that it applies."""
    return {word for text in _texts() for word in re.findall(r"\w+", text)}


def may_be_composed(name: str) -> bool:
    """Whether one of the code's f-strings could spell the name."""
    code = "".join(_texts())
    starts, ends = re.findall(r"\b(\w{4,})\{", code), re.findall(r"\}(\w{4,})", code)
    return name.startswith(tuple(starts)) or name.endswith(tuple(ends))


@cache
def _texts() -> list[str]:
    files = (*_HARNESS.rglob("*.py"), *Path(cases.__file__).parent.rglob("*.*"))
    return [file.read_text("utf-8") for file in files if file.suffix in (".py", ".yaml")]
