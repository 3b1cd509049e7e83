"""Target verify: a node sees the prefix and its ancestors."""

import sys

import pytest

from specdiff.ci.register import register_cuda_ci, register_emulated_ci, run_file

register_emulated_ci(est_time=27)
register_cuda_ci(est_time=126, stage="base-b", runner_config="1-gpu-small")
register_cuda_ci(est_time=126, stage="base-b", runner_config="1-gpu-large")
register_cuda_ci(est_time=126, stage="base-b", runner_config="4-gpu-b200")

QUICK = {"if_emulated": "seq_len<300", "few_kernels": True}

pytestmark = pytest.mark.parametrize("execution", ["eager", "graph"])


class TestVerify:
    @pytest.mark.parametrize("backend", ["fa3", "fa4", "trtllm_mha"])
    def test_chain(self, specdiff, backend, execution):
        specdiff.search(
            backend, "target_verify", where=f"topk=1,execution={execution}", cases=10, **QUICK
        )

    @pytest.mark.parametrize("backend", ["fa3", "fa4"])
    @pytest.mark.parametrize("pages", ["page_size=1", "page_size>1"])
    def test_tree(self, specdiff, backend, pages, execution):
        where = f"topk>1,{pages},execution={execution}"
        specdiff.search(backend, "target_verify", where=where, cases=10, **QUICK)

    @pytest.mark.parametrize("backend", ["fa3", "trtllm_mha"])
    def test_other_algorithms(self, specdiff, backend, execution):
        where = f"algorithm!=eagle,execution={execution}"
        specdiff.search(backend, "target_verify", where=where, cases=8, **QUICK)


if __name__ == "__main__":
    sys.exit(run_file(__file__))
