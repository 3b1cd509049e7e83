"""No waiver hides another bug: a second fault in a live issue's region fails the run."""

import sys
from pathlib import Path

import pytest

from specdiff.cases.known import load_known_issues
from specdiff.ci.register import register_cuda_ci, register_emulated_ci, run_file
from specdiff.harness.plugin.skips import not_applicable
from specdiff.harness.workers.messages import Job

register_emulated_ci(est_time=45)
register_cuda_ci(est_time=400, stage="nightly", runner_config="1-gpu-large")

pytestmark = pytest.mark.xdist_group("second faults")

FAULT = str(Path(__file__).with_name("second_fault.yaml"))


@pytest.fixture(scope="module")
def results(specdiff):
    """By issue, for each one that is live and whose fix can be tried."""
    backends = {issue.backends[0] for issue in load_known_issues()}
    patches = (*specdiff.engine.target.patches, FAULT)
    with specdiff.engine_with(sorted(backends), patches=patches, no_known=False) as engine:
        live = [issue for issue in engine.known_issues if issue.id not in engine.unfixed]
        live = [issue for issue in live if not (issue.intermittent and engine.lane.real)]
        jobs = {issue.id: Job(issue.backends[0], issue.case) for issue in live}
        ran = {Job(r.backend, r.case): r for r in engine.run(dict.fromkeys(jobs.values()))}
    return {name: ran[job] for name, job in jobs.items()}


@pytest.mark.parametrize("issue", load_known_issues(), ids=lambda issue: issue.id)
def test_a_second_fault_is_a_failure(specdiff, results, issue):
    if issue.id not in results:
        not_applicable("it is not live here, or its fix cannot be tried")
    result = results[issue.id]
    assert result.failed, result
    assert result.fixed, "it is the second fault that failed, with the first one fixed"


if __name__ == "__main__":
    sys.exit(run_file(__file__))
