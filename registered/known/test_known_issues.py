"""Each ledger entry still describes a live bug."""

import pytest

from specdiff.cases.known import load_known_issues

ISSUES = pytest.mark.parametrize("issue", load_known_issues(), ids=lambda issue: issue.id)


def skip_unless_live(specdiff, issue):
    specdiff.select(issue.backends[0], issue.case.mode)
    if issue not in specdiff.engine.known_issues:
        pytest.skip("it does not affect this release, GPU class or lane")


@ISSUES
def test_is_not_stale(specdiff, issue):
    skip_unless_live(specdiff, issue)
    result = specdiff.check(issue.backends[0], issue.case)
    if result.verdict == "unsupported":
        pytest.skip(result.message)
    assert result.verdict != "pass", f"{issue.id} is stale: its case passes. Set its fixed_in."
    assert result.known_issue == issue.id, result.message
