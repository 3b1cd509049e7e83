"""Each revert brings its bug back."""

import sys

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.cases.errors import UsageError
from specdiff.cases.patches import load_revert, revert_names
from specdiff.ci.register import register_cuda_ci, register_emulated_ci, run_file
from specdiff.harness.environment.patching.reverts import revert_patches
from specdiff.harness.plugin.planted import does_not_apply
from specdiff.harness.plugin.skips import not_applicable
from specdiff.harness.studies.revert_check import check_revert
from specdiff.harness.workers.messages import Job

register_emulated_ci(est_time=63)
register_cuda_ci(est_time=63, stage="nightly", runner_config="1-gpu-large")
register_cuda_ci(est_time=63, stage="nightly", runner_config="4-gpu-b200")


def require_revert(engine, name):
    try:
        revert_patches(name, engine.sglang, keep_guards=False)
    except UsageError as error:
        does_not_apply(engine, str(error))


@pytest.mark.parametrize("name", revert_names())
def test_case_fails_only_when_reverted(specdiff, name):
    revert = load_revert(name)
    selected = specdiff.select(revert.backend, revert.case.mode)
    if revert.case.is_history and (refused := selected.refuse(Job(revert.backend, revert.case))):
        not_applicable(refused.message)
    if not (selected.sglang.commit or revert.is_fixed_in(selected.sglang.version)):
        not_applicable("this release is older than the fix")
    require_revert(selected, name)
    # A CPU takes the code paths that the entry needs. A GPU is the class that it is.
    paths = {} if selected.lane.real else {"gpu_class": revert.gpu_class}
    with selected.variant([revert.backend], **paths) as engine:
        unreverted = engine.variant(revert_pr="0", keep_guards=False)
        check = check_revert(engine, name, revert, unreverted.check(revert.backend, revert.case))
    if check.verdict == "unsupported":
        not_applicable(check.message)
    assert check.verdict == "pass", check.message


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
    require_revert(specdiff.select("fa3", case.mode), "27360")
    with specdiff.engine_with(["fa3"], revert_pr="27360", keep_guards=True) as engine:
        result = engine.check("fa3", case)
    if result.verdict == "unsupported":
        not_applicable(result.message)
    assert result.verdict == "fail"
    assert "AssertionError: draft expand page_table" in result.message


if __name__ == "__main__":
    sys.exit(run_file(__file__))
