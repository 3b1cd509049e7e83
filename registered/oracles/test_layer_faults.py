"""Faults in recurrent and sparse layers are caught, and their messages name the token."""

import re
import sys
from pathlib import Path

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.ci.register import register_cpu_ci, register_emulated_ci, run_file
from specdiff.harness.plugin.planted import planting

register_emulated_ci(est_time=40)
register_cpu_ci(est_time=0, suite="base-a-test-cpu", disabled="specdiff suite runs it")

pytestmark = pytest.mark.xdist_group("layer faults")

FAULTS = Path(__file__).with_name("layer_faults.yaml")
VERIFY = Case(Mode.TARGET_VERIFY, (Request(5), Request(9)), topk=1, steps=3, draft_tokens=4)
HYBRID = VERIFY.replace(state="gdn")
RING = Case(Mode.DECODE, (Request(5), Request(9)), state="gdn", switches=("decode_ring",))
HISTORY = VERIFY.replace(mode=Mode.LOOP, requests=(Request(13, limit=12),), state="mamba2").replace(
    context_len=32, pool=64, long_runs=True
)
MLA = VERIFY.replace(mla=True, q_heads=8, head_dim=576, v_head_dim=512, dtype="bfloat16").replace(
    page_size=64, requests=(Request(150),)
)
SPARSE = MLA.replace(index_topk=128)
SEEN = {
    "commits the root": ("fa3", HYBRID, r"state.* has a missing token: request \d's node 1"),
    "commits the last node": ("fa3", HYBRID, r"state.* has a surplus token: request \d's node"),
    "swapped slots": ("fa3", HYBRID, r"(foreign|missing) token: request \d's cached prefix"),
    "checkpoint one token early": ("fa3", HISTORY, "checkpoint .* missing token at position 15"),
    "cursor stands still": ("fa3", RING, "state.* has a missing token"),
    "index keys not stored": ("dsa", SPARSE, "index key of request 0's node . .* never written"),
    "scores of the row before": ("dsa", SPARSE, "missed its prefix token .* and read its"),
    "plan not renewed": ("flashmla", MLA.replace(execution="graph"), "a plan for other lengths"),
}


@pytest.mark.parametrize("fault", SEEN)
def test_it_is_named(specdiff, fault):
    backend, case, message = SEEN[fault]
    engine = specdiff.select(backend, case.mode)
    assert specdiff.check(backend, case).verdict == "pass"
    with planting(engine, FAULTS, [fault]) as planted:
        result = planted.check(fault, backend, case)
    assert result.verdict == "fail", result.message
    assert re.search(message, result.message), result.message


def test_a_switch_whose_kernel_does_not_run_is_no_pass(specdiff):
    case = VERIFY.replace(state="kda", dtype="bfloat16", switches=("fused_kda_verify",))
    engine, fault = specdiff.select("fa3", case.mode), "fused verify never taken"
    assert specdiff.check("fa3", case).verdict == "pass"
    with planting(engine, FAULTS, [fault]) as planted:
        result = planted.check(fault, "fa3", case)
    assert (result.verdict, "needs fused_kda_verify" in result.message) == ("fail", True)


if __name__ == "__main__":
    sys.exit(run_file(__file__))
