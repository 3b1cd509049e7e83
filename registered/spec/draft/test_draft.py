"""The draft model's passes: multi-step decode, and the extend that follows a verify."""

import sys

import pytest

from specdiff.ci.register import register_cuda_ci, register_emulated_ci, run_file

register_emulated_ci(est_time=24)
register_cuda_ci(est_time=152, stage="base-b", runner_config="1-gpu-small")
register_cuda_ci(est_time=152, stage="base-b", runner_config="1-gpu-large")
register_cuda_ci(est_time=152, stage="base-b", runner_config="4-gpu-b200")

QUICK = {"if_emulated": "seq_len<300", "few_kernels": True}

pytestmark = pytest.mark.parametrize("execution", ["eager", "graph"])


class TestDraft:
    @pytest.mark.parametrize("backend", ["fa3", "fa4", "trtllm_mha"])
    def test_chain_decode(self, specdiff, backend, execution):
        specdiff.search(
            backend, "draft_decode", where=f"topk=1,execution={execution}", cases=8, **QUICK
        )

    @pytest.mark.parametrize("backend", ["fa3", "fa4"])
    @pytest.mark.parametrize("pages", ["page_size=1", "page_size>1"])
    def test_tree_decode(self, specdiff, backend, pages, execution):
        where = f"topk>1,{pages},execution={execution}"
        specdiff.search(backend, "draft_decode", where=where, cases=8, **QUICK)

    @pytest.mark.parametrize("backend", ["fa3", "fa4", "trtllm_mha"])
    def test_extend(self, specdiff, backend, execution):
        specdiff.search(
            backend, "draft_extend_v2", where=f"execution={execution}", cases=8, **QUICK
        )


if __name__ == "__main__":
    sys.exit(run_file(__file__))
