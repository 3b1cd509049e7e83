"""The ledger's fixes apply to each supported release, and its live issues say what reaches them."""

import pytest

from specdiff.cases.known import FIXES_DIR, load_known_issues
from specdiff.harness.environment.patching.fixes import apply_fixes
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE, OLDER_RELEASE, find_sglang

ISSUES = load_known_issues()


@pytest.mark.parametrize("release", [DEFAULT_RELEASE, OLDER_RELEASE])
@pytest.mark.slow
def test_the_fixes_of_a_release_apply_together(release):
    """With those of every lane and GPU class, which no single run applies."""
    issues = [issue for issue in ISSUES if issue.is_in_release(release)]
    assert apply_fixes(issues, find_sglang(release).root, {}).unfixed == {}


def test_every_fix_belongs_to_an_issue():
    owned = {path for issue in ISSUES for path in issue.fix_variants()}
    assert set(FIXES_DIR.rglob("*.yaml")) == owned


def test_each_live_issue_says_what_reaches_it():
    live = [issue for issue in ISSUES if issue.is_in_release(DEFAULT_RELEASE)]
    # One that needs an older kernel package than the release pins is out of a server's reach.
    assert [issue.id for issue in live if not (issue.installed or issue.reached_by)] == []
