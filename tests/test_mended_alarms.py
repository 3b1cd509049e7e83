"""Cases that specdiff once could not judge, or judged for the wrong reason."""

import pytest
import torch

from specdiff.cases import Case, Mode, Request
from specdiff.cases.known import FIXES_DIR, load_known_issues
from specdiff.harness.faults import Violation
from specdiff.harness.kernels.trtllm import _unpack
from specdiff.harness.search.engine import Engine
from specdiff.reports.options import Target


def test_deterministic_fa4_is_emulated_without_cute():
    case = Case(Mode.LOOP, (Request(2, limit=3),), topk=1, steps=1, draft_tokens=2, context_len=16)
    with Engine(Target(device="cpu", no_known=True), ["fa4"]) as engine:
        result = engine.check("fa4", case.replace(pool=64, switches=("deterministic",)))
    assert result.verdict == "pass", result.message


def test_a_mask_for_narrower_rows_is_out_of_bounds():
    three_queries = torch.zeros(1, 3, 2, dtype=torch.uint16)
    with pytest.raises(Violation, match="XQA reads 224 entries of a mask that has 96") as raised:
        _unpack(three_queries, torch.tensor([9]), torch.empty(1, 7, 16, dtype=torch.bool))
    assert (raised.value.oracle, raised.value.cause) == ("bounds", "mask too short")


HISTORY = Case(Mode.LOOP, (Request(2, limit=3),), topk=1, steps=1, draft_tokens=2).replace(
    context_len=16, pool=144, page_size=16
)


def test_the_target_of_a_block_draft_replays_a_prefill_graph_around_mamba2():
    case = HISTORY.replace(algorithm="dflash", state="mamba2", execution="graph")
    with Engine(Target(device="cpu", no_known=True), ["fa3"]) as engine:
        result = engine.check("fa3", case.replace(prefill_graph=True))
    assert result.verdict == "pass", result.message


def test_a_block_draft_is_not_blamed_for_the_kernel_of_its_targets_verify():
    case = HISTORY.replace(algorithm="dflash", causal_block=True, softcap=30)
    fix = (str(FIXES_DIR / "trtllm-softcap-ignored.yaml"),)
    with Engine(Target(device="cpu", no_known=True, patches=fix), ["trtllm_mha"]) as engine:
        result = engine.check("trtllm_mha", case.replace(switches=("sliding_draft",)))
    assert result.verdict == "pass", result.message


def issue(name):
    return next(issue for issue in load_known_issues() if issue.id == name)


def test_an_issue_of_eager_passes_covers_a_history_whose_graphs_are_too_small():
    pooled = HISTORY.replace(window=2, full_layers=True, swa_pool=True, local_draft=True)
    case, strided = pooled.replace(execution="graph"), issue("draft-swa-slots-strided")
    assert not strided.covers("trtllm_mha", case)
    assert strided.covers("trtllm_mha", case.replace(small_graphs=True))


@pytest.mark.parametrize(("stage", "explained"), [("verify", True), ("draft step", False)])
def test_wrong_keys_in_one_pass_explain_only_that_stage_of_a_history(stage, explained):
    failure = (HISTORY.replace(window=2), "draft", "", f"wrong keys in {stage}")
    assert bool(issue("flashinfer-verify-window").explains("flashinfer", *failure)) == explained


def test_a_prefill_that_is_cut_at_a_branch_has_the_known_bug_of_chunks():
    requests = (Request(32, limit=1), Request(33, shared=17))
    case = HISTORY.replace(algorithm="multi_layer", state="mamba2", context_len=50, pool=96)
    with Engine(Target(device="cpu"), ["fa3"]) as engine:
        result = engine.check("fa3", case.replace(requests=requests))
    assert (result.known_issue, result.confirmed) == ("multi-layer-chunk-ends-in-sample", True)
