"""Runs the ledger's cases: a live issue's waiver is proved, and a fixed one stays fixed."""

import sys

import pytest

from specdiff.cases.known import load_known_issues
from specdiff.ci.register import register_cuda_ci, register_emulated_ci, run_file
from specdiff.harness.backends.registry import DEFAULT_BACKENDS
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE, OLDER_RELEASE
from specdiff.harness.plugin.skips import not_applicable
from specdiff.harness.search.narrate import describe_good_news, describe_result
from specdiff.harness.workers.messages import Job
from specdiff.reports.records import NO_OCCASION

register_emulated_ci(est_time=45)
register_cuda_ci(est_time=400, stage="nightly", runner_config="1-gpu-small")
register_cuda_ci(est_time=400, stage="nightly", runner_config="1-gpu-large")
register_cuda_ci(est_time=400, stage="nightly", runner_config="4-gpu-b200")

pytestmark = pytest.mark.xdist_group("known")


def job_of(issue):
    return Job(issue.backends[0], issue.case)


@pytest.fixture(scope="module")
def engine(specdiff):
    others = sorted({issue.backends[0] for issue in load_known_issues()} - set(DEFAULT_BACKENDS))
    unnarrowed = set(specdiff.engine.backends) == set(DEFAULT_BACKENDS)
    with specdiff.engine_with([*specdiff.engine.backends, *others * unnarrowed]) as engine:
        yield engine


@pytest.fixture(scope="module")
def results(engine):
    """All in one batch, since each review of failures costs a change of workers."""
    lane = engine.lane
    jobs = {
        job_of(issue): None
        for issue in engine.ledger
        if issue.backends[0] in engine.backends
        and issue.can_show_on(lane.architecture, lane.kernels)
        and not (lane.real and issue.case.needs_several_gpus)
        and not engine.refuse(job_of(issue))
    }
    return {Job(result.backend, result.case): result for result in engine.run(jobs)}


def is_as_published(engine):
    """Only then can the ledger and its fixes be expected to match exactly."""
    sglang = engine.sglang
    changed = sglang.commit or engine.sources or engine.target.fixed
    return sglang.version in (DEFAULT_RELEASE, OLDER_RELEASE) and not changed


@pytest.mark.parametrize("issue", load_known_issues(), ids=lambda issue: issue.id)
def test_its_case_passes_or_is_known(specdiff, engine, results, issue):
    specdiff.select(issue.backends[0], issue.case.mode)
    result = results.get(job_of(issue))
    if result is None:
        not_applicable("it is retired, or its case cannot run on this release, GPU class or lane")
    specdiff.skip_if_inherited(engine, result)
    if result.cause == NO_OCCASION:
        return  # Its bug is in the capture, which has passed.
    if result.verdict == "unsupported":
        pytest.skip(result.message)
    if result.verdict not in ("pass", "known"):
        pytest.fail(specdiff.describe(engine, result), pytrace=False)
    specdiff.record([result])
    if issue in engine.fixed_by_change(issue.modes):
        specdiff.news.append(describe_good_news(issue))
    lane = engine.lane
    if is_as_published(engine) and not (issue.intermittent and lane.real):
        stated = issue.is_live(engine.sglang.version, lane.architecture, lane.kernels)
        assert (result.known_issue == issue.id) == stated, f"mend its versions: {result}"
        if stated and issue.fix_works_on in ("", lane.kernels, lane.architecture):
            assert result.confirmed, engine.unfixed.get(issue.id) or describe_result(result)
            assert issue.id not in engine.unfixed


def test_the_cases_of_the_users_own_issues_pass_or_are_known(specdiff, engine, results):
    own = [job_of(issue) for issue in engine.ledger if issue not in load_known_issues()]
    if not (ran := [results[job] for job in own if job in results]):
        not_applicable("no other ledger has a case that can run here")
    problems = [result for result in ran if result.failed or result.verdict == "error"]
    assert not problems, specdiff.describe(engine, problems[0])


if __name__ == "__main__":
    sys.exit(run_file(__file__))
