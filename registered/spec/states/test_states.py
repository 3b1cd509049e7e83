"""The recurrent layers of hybrids, in single passes and in histories."""

import sys

import pytest

from specdiff.cases.features.states import STATES
from specdiff.ci.register import register_cuda_ci, register_emulated_ci, run_file

register_emulated_ci(est_time=45)
register_cuda_ci(est_time=300, stage="nightly", runner_config="1-gpu-large")

pytestmark = pytest.mark.xdist_group("states")

SMALL = "seq_len<80,batch_size<3,steps<4"


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("mode", ["extend", "decode", "target_verify"])
def test_pass(specdiff, state, mode):
    specdiff.search("fa3", mode, where=f"state={state}", if_emulated=SMALL, cases=3)


@pytest.mark.parametrize("state", STATES)
def test_history(specdiff, state):
    specdiff.search("fa3", "loop", where=f"state={state}", if_emulated="prefill_graph=0", cases=2)


@pytest.mark.parametrize(
    ("switch", "mode"),
    [
        ("unpacked_decode", "decode"),
        ("decode_ring", "decode"),
        ("stable_rows", "target_verify"),
        ("fused_kda_verify", "target_verify"),
        ("replay_ssm", "loop"),
    ],
)
def test_switch(specdiff, switch, mode):
    specdiff.search(
        "fa3", mode, where=f"{switch}=1", if_emulated=f"{SMALL},prefill_graph=0", cases=2
    )


if __name__ == "__main__":
    sys.exit(run_file(__file__))
