"""Which file of `srt/models` has each class, read without importing any."""

import re
from functools import cache
from pathlib import Path

MODELS = "sglang/srt/models"
_ENTRY = re.compile(r"^EntryClass\b.*?= (\[[^]]*]|\w+)", re.M)


@cache
def entry_classes(root: Path) -> dict[str, str]:
    """The module of each class that SGLang registers."""
    return {
        name: file.stem
        for file in sorted((root / MODELS).glob("*.py"))
        for entry in _ENTRY.findall(re.sub("#.*", "", file.read_text("utf-8")))
        for name in re.findall(r"\w+", entry)
    }
