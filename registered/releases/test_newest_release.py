"""A short search on the newest SGLang that specdiff has been tried on."""

import sys

from specdiff.cases import Mode
from specdiff.ci.register import register_cpu_ci, run_file
from specdiff.harness.search import Campaign
from specdiff.harness.settings import Search

register_cpu_ci(est_time=10, suite="base-a-test-cpu")


def test_no_unexplained_failure(specdiff):
    specdiff.select("fa3", "decode")
    with specdiff.engine_with(specdiff.engine.backends, sglang="1.0.1") as engine:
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


if __name__ == "__main__":
    sys.exit(run_file(__file__))
