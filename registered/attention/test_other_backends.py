"""The backends that a default run leaves out. Small cases, since Triton's interpreter is slow."""

import itertools
import sys

import pytest

from specdiff.cases import Mode
from specdiff.cases.where import Where
from specdiff.ci.register import register_cuda_ci, register_emulated_ci, run_file
from specdiff.harness.search.plan import Plan
from specdiff.harness.workers.messages import Job

register_emulated_ci(est_time=40)
register_cuda_ci(est_time=40, stage="nightly", runner_config="1-gpu-small")
register_cuda_ci(est_time=40, stage="nightly", runner_config="1-gpu-large")
register_cuda_ci(est_time=40, stage="nightly", runner_config="4-gpu-b200")

SMALL = "seq_len<70,batch_size<3,topk<4,steps<4"
# FA4 has known issues with wider heads, and their fixes patch only SGLang's copy of it.
NARROW_HEADS = "head_dim<=128,v_head_dim<=128"


class TestOtherBackends:
    @pytest.mark.parametrize("backend", ["flashinfer", "triton", "trtllm_mla"])
    @pytest.mark.parametrize(
        "mode",
        ["extend", "decode", "target_verify", "draft_decode", "draft_extend_v2", "dllm_extend"],
    )
    def test_mode(self, specdiff, backend, mode):
        specdiff.search(backend, mode, if_emulated=SMALL, cases=1 if backend == "triton" else 4)

    @pytest.mark.parametrize("backend", ["flashinfer", "triton"])
    def test_other_algorithms(self, specdiff, backend):
        where = "algorithm!=eagle"
        specdiff.search(backend, "target_verify", where=where, if_emulated=SMALL, cases=3)

    @pytest.mark.parametrize("backend", ["flash_attn", "flash_attn_3", "flash_attn_2"])
    @pytest.mark.parametrize("mode", ["extend", "decode"])
    def test_bare_kernel(self, specdiff, backend, mode):
        where = NARROW_HEADS if backend == "flash_attn" else ""
        specdiff.search(backend, mode, where=where, if_emulated="seq_len<300", cases=4)

    def test_wide_heads_on_bare_fa4_fail_only_by_a_known_issue(self, specdiff):
        """Its results are not recorded, since a waiver with no proof would make the run exit 5."""
        engine = specdiff.select("flash_attn", "decode")
        where = Where.parse("head_dim>128,seq_len<300")
        plan = Plan(engine.backend("flash_attn"), engine.lane.architecture, [Mode.DECODE], where, 0)
        results = list(engine.run(Job("flash_attn", case) for case in itertools.islice(plan, 4)))
        assert results
        assert [r.message for r in results if r.verdict not in ("pass", "known")] == []


if __name__ == "__main__":
    sys.exit(run_file(__file__))
