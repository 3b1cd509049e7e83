"""The exit codes of every command."""

from collections.abc import Collection
from enum import IntEnum


class Exit(IntEnum):
    CLEAN = 0
    FAILED = 1
    USAGE = 2
    ERROR = 3
    NOTHING_RAN = 5


def exit_code(verdicts: Collection[str]) -> Exit:
    if "fail" in verdicts or "crash" in verdicts:
        return Exit.FAILED
    if "error" in verdicts:
        return Exit.ERROR
    return Exit.CLEAN if "pass" in verdicts or "known" in verdicts else Exit.NOTHING_RAN
