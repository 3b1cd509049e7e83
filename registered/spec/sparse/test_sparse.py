"""The dsa and flashmla backends, in single passes and in histories."""

import sys

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.ci.register import register_cuda_ci, register_emulated_ci, run_file
from specdiff.harness.plugin.skips import not_applicable
from specdiff.harness.workers.messages import Job

register_emulated_ci(est_time=30)
register_cuda_ci(est_time=400, stage="nightly", runner_config="1-gpu-large")

pytestmark = pytest.mark.xdist_group("sparse")

MODES = ("extend", "decode", "target_verify", "draft_decode", "draft_extend_v2")
SMALL = "seq_len<300,batch_size<4,steps<6"


@pytest.mark.parametrize("backend", ["dsa", "flashmla"])
@pytest.mark.parametrize("mode", MODES)
def test_pass(specdiff, backend, mode):
    specdiff.search(backend, mode, if_emulated=SMALL, cases=4)


@pytest.mark.parametrize("mode", MODES)
def test_a_pass_that_selects(specdiff, mode):
    specdiff.search("dsa", mode, where="index_topk=128,seq_len>128", if_emulated=SMALL, cases=2)


@pytest.mark.parametrize("switch", ["older_topk", "unfused_topk"])
@pytest.mark.parametrize("mode", ["decode", "target_verify"])
def test_another_topk(specdiff, switch, mode):
    specdiff.search("dsa", mode, where=f"{switch}=1", if_emulated=SMALL, cases=2)


@pytest.mark.parametrize("where", ["index_share=1", "own_chain=1,kv_dtype=fp8_e4m3"])
def test_a_sparse_history(specdiff, where):
    specdiff.search("dsa", "loop", where=f"{where},steps>1,seq_len>128", cases=1)


def test_a_reused_selection_in_a_padded_step(specdiff):
    late = (Request(123, arrives=8, limit=8, stop=7), Request(6, shared=5, arrives=8, limit=1))
    requests = (Request(128, limit=6, stop=3), late[0], Request(120, shared=101, limit=6), late[1])
    requests += (Request(4, limit=12, rank=1),) * 3  # The first rank pads to these.
    sparse = {"dtype": "bfloat16", "mla": True, "page_size": 64, "index_topk": 128}
    drafts = {"topk": 1, "steps": 3, "draft_tokens": 4, "index_share": True}
    server = {"context_len": 223, "pool": 1536, "overlap": True, "dp_attention": True}
    case = Case(Mode.LOOP, requests, **sparse, **drafts, **server, seed=8567)
    if refused := specdiff.select("dsa", case.mode).refuse(Job("dsa", case)):
        not_applicable(refused.message)
    if specdiff.engine.lane.real:
        not_applicable("several ranks are only emulated")
    result = specdiff.check("dsa", case)
    assert result.verdict == "pass" or result.confirmed, result.message


def test_a_history_on_flashmla(specdiff):
    specdiff.search("flashmla", "loop", where="state=none", cases=3)


if __name__ == "__main__":
    sys.exit(run_file(__file__))
