"""The modes that need no speculation."""

import sys

import pytest

from specdiff.ci.register import register_cuda_ci, register_emulated_ci, run_file

register_emulated_ci(est_time=29)
register_cuda_ci(est_time=768, stage="base-b", runner_config="1-gpu-small")
register_cuda_ci(est_time=768, stage="base-b", runner_config="1-gpu-large")
register_cuda_ci(est_time=768, stage="base-b", runner_config="4-gpu-b200")

QUICK = {"if_emulated": "seq_len<300", "few_kernels": True}


class TestForwardModes:
    @pytest.mark.parametrize("backend", ["fa3", "fa4", "trtllm_mha"])
    @pytest.mark.parametrize(
        "mode", ["extend", "decode", "mixed", "split_prefill", "idle", "prebuilt"]
    )
    def test_mode(self, specdiff, backend, mode):
        specdiff.search(backend, mode, cases=12, **QUICK)

    @pytest.mark.parametrize("backend", ["fa3", "fa4", "trtllm_mha"])
    def test_mixed_under_speculation(self, specdiff, backend):
        specdiff.search(backend, "mixed", where="topk>0", cases=4, **QUICK)

    def test_hybrid(self, specdiff):
        specdiff.search("fa3+trtllm_mha", "decode", cases=6, **QUICK)


if __name__ == "__main__":
    sys.exit(run_file(__file__))
