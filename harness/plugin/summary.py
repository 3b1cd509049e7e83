"""Sums up a pytest run. Tests attach notes to their reports, which xdist carries for us."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from specdiff.harness.plugin.skips import LANE, UNTESTED
from specdiff.reports.records import TestOutcome
from specdiff.reports.store import RunFolder
from specdiff.reports.tally import NOT_TESTED, Kind, Tally

if TYPE_CHECKING:
    from specdiff.harness.plugin.suite import Suite

SUBJECT, COUNTS = "specdiff subject", "specdiff counts"
NEWS = "specdiff news"


def take_notes(suite: "Suite") -> list[tuple[str, object]]:
    """Returns what the suite has done since the last call, and resets its counts."""
    notes: list[tuple[str, object]] = [
        (LANE, str(suite.engine.lane)),
        (SUBJECT, suite.engine.subject),
        (COUNTS, json.dumps(list(suite.tally.kinds.items()))),
        *((UNTESTED, gap) for gap in suite.untested),
        *((NEWS, line) for line in suite.news),
    ]
    suite.tally, suite.untested, suite.news = Tally(), [], []
    return notes


def noted(reports: Iterable[pytest.TestReport], name: str) -> list[str]:
    notes = (note for report in reports for note in getattr(report, "user_properties", ()))
    return [str(value) for key, value in notes if key == name]


class OutcomeLog:
    """A plugin that stores each test's outcome beside the results, for reruns and reports."""

    def __init__(self, out: Path) -> None:
        self._folder = RunFolder(out)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            node = re.sub(r"@\w+$", "", report.nodeid)  # xdist appends the test's group.
            untested = "" if report.failed else "; ".join(noted([report], UNTESTED))
            outcome = TestOutcome(
                id=node.rpartition("registered/")[2],
                outcome=NOT_TESTED if untested else report.outcome,
                seconds=round(report.duration, 3),
                message=report.longreprtext[-2000:] if report.failed else untested,
            )
            self._folder.append(outcome)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        for _, why in getattr(report, "user_properties", ()):
            node = report.nodeid.rpartition("registered/")[2]
            self._folder.append(TestOutcome(id=node, outcome=NOT_TESTED, seconds=0, message=why))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        codes = pytest.ExitCode
        if session.exitstatus in (codes.OK, codes.TESTS_FAILED, codes.NO_TESTS_COLLECTED):
            self._folder.finish()


class Summary:
    def __init__(self, reports: list[pytest.TestReport]) -> None:
        self._reports, self._tally = reports, Tally()
        for counts in noted(reports, COUNTS):
            self._tally.kinds.update({Kind(*kind): n for kind, n in json.loads(counts)})
        searched = [f"{gap} ({r.nodeid})" for r in reports for gap in noted([r], UNTESTED)]
        gaps = map(str, self._tally.gaps({}))
        others = [gap for gap in gaps if not any(line.startswith(gap) for line in searched)]
        self._untested = list(dict.fromkeys([*searched, *others]))

    @property
    def tested(self) -> bool:
        """Whether some test passed and nothing was left untested."""
        return not self._untested and any(report.passed for report in self._reports)

    def lines(self) -> Iterator[str]:
        yield from dict.fromkeys(noted(self._reports, NEWS))
        confirmed = self._tally.known(confirmed=True)
        for issue, count in self._tally.known().most_common():
            yield f"known ({count}, {confirmed[issue]} confirmed): {issue}"
        yield from (f"{NOT_TESTED}: {gap}" for gap in self._untested)
        ran = [report for report in self._reports if not report.skipped or self._untested]
        counts = f": {self._tally}" if self._tally.kinds else ""
        for lane, subject in sorted({*zip(noted(ran, LANE), noted(ran, SUBJECT), strict=True)}):
            yield f"specdiff ran {lane}, on {subject}{counts}"
