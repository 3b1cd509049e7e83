"""A short search on the older SGLang release that specdiff supports in full."""

import sys

import pytest

from specdiff.cases import Mode
from specdiff.ci.register import register_cpu_ci, register_emulated_ci, run_file
from specdiff.harness.backends.registry import DEFAULT_BACKENDS
from specdiff.harness.environment.sglang_source import OLDER_RELEASE
from specdiff.harness.search.campaign import Campaign
from specdiff.harness.workers.messages import Job
from specdiff.reports.options import Search

register_emulated_ci(est_time=70)
register_cpu_ci(est_time=0, suite="base-a-test-cpu", disabled="specdiff suite runs it")

pytestmark = pytest.mark.xdist_group("older release")


@pytest.fixture(scope="module")
def older(specdiff):
    specdiff.select("fa3", "decode")
    backends = (*DEFAULT_BACKENDS, "triton", "flashinfer", "trtllm_mla")
    unchanged = {"patches": (), "revert_pr": "0", "keep_guards": False, "base": None}
    unchanged["only_new"] = False
    with specdiff.engine_with(backends, sglang=OLDER_RELEASE, **unchanged) as engine:
        yield engine


def test_no_unexplained_failure(older):
    passes = Search(backends=DEFAULT_BACKENDS, where="seq_len<300", cases=20)
    histories = Search(backends=("fa3",), modes=(Mode.LOOP,), where="topk=1", cases=2)
    results = [r for search in (passes, histories) for r in Campaign(older, search).results()]
    assert [r.message for r in results if r.verdict not in ("pass", "known")] == []
    passed = {r.mode for r in results if r.verdict == "pass"}
    assert passed >= {"target_verify", "draft_decode", "loop"}


def test_the_ledger_and_its_fixes_match_it(older):
    lane = older.lane
    stated = [i for i in older.ledger if i.is_live(OLDER_RELEASE, lane.architecture, lane.kernels)]
    assert [issue.id for issue in older.known_issues] == [issue.id for issue in stated]
    fixable = [i for i in stated if i.fix_works_on in ("", lane.kernels, lane.architecture)]
    assert {i.id: older.unfixed[i.id] for i in fixable if i.id in older.unfixed} == {}
    jobs = [Job(issue.backends[0], issue.case) for issue in fixable]
    results = older.run(job for job in jobs if not older.refuse(job))
    assert [(r.known_issue, r.message) for r in results if not r.confirmed] == []


if __name__ == "__main__":
    sys.exit(run_file(__file__))
