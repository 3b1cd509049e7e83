"""Each ledger entry still describes a live bug."""

import sys

import pytest

from specdiff.cases import UsageError
from specdiff.cases.known import load_known_issues
from specdiff.cases.patches import load_patches
from specdiff.ci.register import register_cpu_ci, register_cuda_ci, run_file
from specdiff.harness.patching.sources import patched_sources
from specdiff.harness.sglang_source import DEFAULT_RELEASE

register_cpu_ci(est_time=33, suite="base-a-test-cpu")
register_cuda_ci(est_time=33, stage="nightly", runner_config="1-gpu-small")
register_cuda_ci(est_time=33, stage="nightly", runner_config="1-gpu-large")
register_cuda_ci(est_time=33, stage="nightly", runner_config="4-gpu-b200")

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


def applies(specdiff, issue):
    patches = [patch for path in issue.fix_files() for patch in load_patches(path)]
    try:
        patched_sources(patches, specdiff.engine.sglang.root)
    except UsageError:
        if specdiff.engine.sglang.version == DEFAULT_RELEASE:
            raise
        return False
    return True


@pytest.fixture(scope="module")
def fixable(specdiff):
    return [issue for issue in specdiff.engine.known_issues if applies(specdiff, issue)]


@pytest.fixture(scope="module")
def fixed(specdiff, fixable):
    """SGLang with every proposed fix. Together, since each change of patches costs a process."""
    files = {str(path): None for issue in fixable for path in issue.fix_files()}
    backends = {*specdiff.engine.backends, "triton", "flashinfer"}
    with specdiff.engine_with(backends, patches=tuple(files)) as engine:
        yield engine


@ISSUES
@pytest.mark.xdist_group("fixes")
def test_the_proposed_fix_makes_its_case_pass(specdiff, fixable, fixed, issue):
    skip_unless_live(specdiff, issue)
    if issue not in fixable:
        pytest.skip(f"the fix is written for SGLang {DEFAULT_RELEASE}")
    if issue.fix_works_on not in ("", fixed.lane.kernels, fixed.lane.architecture):
        pytest.skip(f"the fix works only on: {issue.fix_works_on}")
    result = fixed.check(issue.backends[0], issue.case)
    if result.verdict == "unsupported":
        pytest.skip(result.message)
    assert result.verdict == "pass", result.message


if __name__ == "__main__":
    sys.exit(run_file(__file__))
