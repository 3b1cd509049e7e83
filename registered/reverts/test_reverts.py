"""Each revert brings its bug back."""

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.cases.patches import load_revert, revert_names


@pytest.mark.parametrize("name", revert_names())
def test_case_fails_only_when_reverted(specdiff, name):
    revert = load_revert(name)
    with specdiff.engine_with([revert.backend], revert_pr=name, keep_guards=False) as engine:
        specdiff.select(revert.backend, revert.case.mode)
        reverted = engine.check(revert.backend, revert.case)
    if reverted.verdict == "unsupported":
        pytest.skip(reverted.message)
    assert reverted.failed
    assert specdiff.check(revert.backend, revert.case).verdict == "pass"


def test_27360_with_its_guard_trips_the_assert(specdiff):
    case = Case(
        Mode.DRAFT_DECODE,
        (Request(5),),
        topk=8,
        page_size=2,
        steps=5,
        draft_tokens=16,
        execution="graph",
    )
    specdiff.select("fa3", case.mode)
    with specdiff.engine_with(["fa3"], revert_pr="27360", keep_guards=True) as engine:
        result = engine.check("fa3", case)
    if result.verdict == "unsupported":
        pytest.skip(result.message)
    assert result.verdict == "fail"
    assert "AssertionError: draft expand page_table" in result.message
