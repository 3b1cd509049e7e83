"""Reads from specdiff's own source which of SGLang's names it uses."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from specdiff import cases

_HARNESS = Path(__file__).parents[1]


def imported_places() -> Iterator[str]:
    """Each name that the adapter imports, as `module:name`."""
    for file in sorted((_HARNESS / "sglang_adapter").rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("sglang."):
                yield from (f"{node.module}:{alias.name}" for alias in node.names)


def mentioned_words() -> set[str]:
    """Every word that could be one of those names, in the code or in the fixes that it applies."""
    files = (*_HARNESS.rglob("*.py"), *Path(cases.__file__).parent.rglob("*.*"))
    texts = (file.read_text("utf-8") for file in files if file.suffix in (".py", ".yaml"))
    return {word for text in texts for word in re.findall(r"\w+", text)}
