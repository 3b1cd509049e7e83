"""Whole histories through SGLang's scheduler, and its samplers under injected coins."""

import sys

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.ci.register import register_cuda_ci, register_emulated_ci, run_file
from specdiff.harness.plugin.skips import not_applicable
from specdiff.harness.workers.messages import Job

register_emulated_ci(est_time=21)
register_cuda_ci(est_time=67, stage="base-b", runner_config="1-gpu-large")
register_cuda_ci(est_time=67, stage="base-b", runner_config="4-gpu-b200")


class TestHistories:
    @pytest.mark.parametrize("backend", ["fa3", "fa4", "trtllm_mha"])
    def test_generated(self, specdiff, backend):
        specdiff.search(backend, "loop", where="algorithm=eagle,adaptive=0,local=0", cases=4)

    @pytest.mark.parametrize("overlap", [False, True], ids=["at-once", "late"])
    def test_a_history_goes_through_its_events(self, specdiff, overlap):
        requests = (
            Request(9, limit=14),
            Request(7, shared=4, arrives=4, limit=9, stop=5),
            Request(3, limit=16, abort=6),
        )
        speculation = {"topk": 2, "steps": 2, "draft_tokens": 4, "page_size": 2, "overlap": overlap}
        events = {"prefill_chunk": 4, "retractions": (7,), "context_len": 48, "pool": 160}
        case = Case(Mode.LOOP, requests, **speculation, **events)
        if refused := specdiff.select("fa3", case.mode).refuse(Job("fa3", case)):
            not_applicable(refused.message)
        result = specdiff.check("fa3", case)
        assert result.verdict == "pass", result.message
        assert result.events.keys() >= {
            "retractions",
            "prefill chunks",
            "cache hits",
            "ended by stop",
        }
        assert result.events.keys() >= {
            "accepted 0",
            "accepted 2",
            "ended by abort",
            "ended by length",
        }
        assert ("late results" in result.events) == overlap

    @pytest.mark.parametrize("rejection", [0, 1], ids=["tree", "rejection"])
    def test_sampling(self, specdiff, rejection):
        if not (rejection or specdiff.engine.lane.real):
            not_applicable("the tree sampler is a CUDA binary, with no stand-in")
        specdiff.search("fa3", "sampling", where=f"rejection={rejection}", cases=2)


if __name__ == "__main__":
    sys.exit(run_file(__file__))
