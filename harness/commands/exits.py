"""The exit codes of every command."""

from collections.abc import Collection, Mapping
from enum import IntEnum

from specdiff.reports.tally import Tally


class Exit(IntEnum):
    CLEAN = 0
    FAILED = 1
    USAGE = 2
    ERROR = 3
    NOT_TESTED = 5


def exit_code(verdicts: Collection[str]) -> Exit:
    if "fail" in verdicts or "crash" in verdicts:
        return Exit.FAILED
    if "error" in verdicts:
        return Exit.ERROR
    return Exit.CLEAN if {"pass", "known"}.intersection(verdicts) else Exit.NOT_TESTED


def exit_after(tally: Tally, asked: Mapping[str, Collection[str]]) -> Exit:
    """A run's exit code. `asked` has the modes that had to be tested, by backend."""
    code = exit_code(tally.verdicts)
    return Exit.NOT_TESTED if code == Exit.CLEAN and tally.gaps(asked) else code
