"""Tells an older SGLang by what it still has. Any other tree is taken to be the newest."""

from functools import cache
from pathlib import Path

# Every release before 1.0.1 has these, and 1.0.1 has none.
_OLD_CODE = {
    "srt/managers/schedule_policy.py": "class PrefillAdder",
    "srt/model_executor/forward_batch_info.py": "SPLIT_PREFILL = ",
    "srt/sampling/penaltylib/orchestrator.py": "class BatchedPenalizerOrchestrator",
}


def has_text(root: Path, path: str, text: str) -> bool:
    """Whether this file of the `sglang` package in the folder `root` has the text."""
    file = root / "sglang" / path
    return file.exists() and text in file.read_text(encoding="utf-8")


@cache
def is_older(root: Path) -> bool:
    """Whether the tree predates 1.0.1. A checkout's stated version may be stale, or absent."""
    return sum(has_text(root, *code) for code in _OLD_CODE.items()) >= 2
