"""The ledger's fixes apply to each supported release, and its live issues say what reaches them."""

from typing import get_args

import pytest

from specdiff.cases.known import FIXES_DIR, Effect, load_known_issues
from specdiff.harness.environment.patching import sources
from specdiff.harness.environment.patching.fixes import apply_fixes
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE, OLDER_RELEASE, find_sglang

ISSUES = load_known_issues()


@pytest.mark.parametrize("release", [DEFAULT_RELEASE, OLDER_RELEASE])
@pytest.mark.slow
def test_the_fixes_of_a_release_apply_together(release):
    """With those of every lane and GPU class, which no single run applies."""
    issues = [issue for issue in ISSUES if issue.is_in_release(release)]
    unfixed = apply_fixes(issues, find_sglang(release).root, {}).unfixed
    assert unfixed.keys() <= {"qsa-mixed-chunk-asserts"}, "only that one has no proposed fix"


def test_every_fix_belongs_to_an_issue():
    owned = {path for issue in ISSUES for path in issue.fix_variants()}
    owned |= {issue.refusal for issue in ISSUES if issue.refusal}
    assert set(FIXES_DIR.rglob("*.yaml")) == owned


def test_each_issue_has_an_effect_that_a_server_has_not_outdone():
    order = get_args(Effect)
    for issue in ISSUES:
        seen = (issue.witness and issue.witness.effect) or "none known"
        least = "wrong output" if seen.startswith("wrong") else seen
        assert order.index(issue.effect) <= order.index(least), issue.id


def test_a_wrong_output_or_crash_under_default_flags_has_a_fix_that_is_ready():
    live = (issue for issue in ISSUES if issue.is_in_release(DEFAULT_RELEASE) and issue.by_default)
    grave = [issue for issue in live if issue.effect in ("wrong output", "crash")]
    assert grave
    assert [issue.id for issue in grave if issue.fix_is != "ready"] == []


def test_each_live_issue_says_what_reaches_it():
    live = [issue for issue in ISSUES if issue.is_in_release(DEFAULT_RELEASE)]
    # One that needs an older kernel package than the release pins is out of a server's reach.
    assert [issue.id for issue in live if not (issue.installed or issue.reached_by)] == []


def test_an_outline_that_follows_the_edits_gives_the_texts_that_parsing_would(monkeypatch):
    root, issues = find_sglang(DEFAULT_RELEASE).root, load_known_issues()[:60]
    followed = apply_fixes(issues, root, {})
    monkeypatch.setattr(sources, "note_edit", lambda *args: None)
    assert followed.sources
    assert apply_fixes(issues, root, {}) == followed
