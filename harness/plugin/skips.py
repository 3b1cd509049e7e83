"""Tells a test that does not apply from one that should have run and was skipped."""

import re
from pathlib import Path
from typing import NoReturn

import pytest

NOT_APPLICABLE = "not applicable: "
LANE, UNTESTED = "specdiff lane", "specdiff untested"
_REGISTERS = re.compile(rb"specdiff\.ci\b")


def not_applicable(reason: str) -> NoReturn:
    """Skips a test that the options, the lane or a declared refusal rule out."""
    __tracebackhide__ = True
    pytest.skip(NOT_APPLICABLE + reason)


def note_if_untested(
    report: pytest.TestReport | pytest.CollectReport, file: Path, *, uses_fixture: bool
) -> None:
    """Marks the report of any other skip, if the test is one of specdiff's."""
    if report.skipped and isinstance(report.longrepr, tuple):
        reason = report.longrepr[2].removeprefix("Skipped: ")
    elif not (reason := getattr(report, "wasxfail", "")).startswith("[NOTRUN]"):
        return
    notes = list(getattr(report, "user_properties", ()))
    if reason.startswith(NOT_APPLICABLE) or any(name == UNTESTED for name, _ in notes):
        return
    if uses_fixture or (file.is_file() and _REGISTERS.search(file.read_bytes())):
        vars(report)["user_properties"] = [*notes, (UNTESTED, f"it was skipped: {reason}")]
