"""A short search on the newest SGLang that specdiff has been tried on."""

import sys

from specdiff.cases import Mode
from specdiff.cases.known import load_known_issues
from specdiff.ci.register import register_cpu_ci, run_file
from specdiff.harness.search import Campaign
from specdiff.harness.settings import Search

register_cpu_ci(est_time=31, suite="base-a-test-cpu")

NEWEST = "1.0.1"


def test_no_unexplained_failure(specdiff):
    specdiff.select("fa3", "decode")
    with specdiff.engine_with(specdiff.engine.backends, sglang=NEWEST) as engine:
        results = list(Campaign(engine, Search(where="seq_len<300", cases=20)).results())
        results += Campaign(
            engine, Search(backends=("fa3",), modes=(Mode.LOOP,), where="topk=1", cases=2)
        ).results()
    assert [r.message for r in results if r.verdict not in ("pass", "known")] == []
    assert {r.mode for r in results if r.verdict == "pass"} >= {
        "target_verify",
        "draft_decode",
        "loop",
    }


def test_its_own_known_issues_are_not_stale(specdiff):
    specdiff.select("fa3", "decode")
    issues = [issue for issue in load_known_issues() if issue.since == NEWEST]
    with specdiff.engine_with({issue.backends[0] for issue in issues}, sglang=NEWEST) as engine:
        found = [engine.check(issue.backends[0], issue.case).known_issue for issue in issues]
    assert found == [issue.id for issue in issues] != []


if __name__ == "__main__":
    sys.exit(run_file(__file__))
