"""The backends that a default run leaves out. Small cases, since Triton's interpreter is slow."""

import sys

import pytest

from specdiff.ci.register import register_cpu_ci, register_cuda_ci, run_file

register_cpu_ci(est_time=40, suite="base-a-test-cpu")
register_cuda_ci(est_time=40, stage="nightly", runner_config="1-gpu-small")
register_cuda_ci(est_time=40, stage="nightly", runner_config="1-gpu-large")
register_cuda_ci(est_time=40, stage="nightly", runner_config="4-gpu-b200")

SMALL = "seq_len<70,batch_size<3,topk<4,steps<4"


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
        specdiff.search(backend, mode, if_emulated="seq_len<300", cases=4)


if __name__ == "__main__":
    sys.exit(run_file(__file__))
