"""A case is no pass if the graph, backend or kernel that it names did not run."""

import sys
from pathlib import Path

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.ci.register import register_cuda_ci, register_emulated_ci, run_file
from specdiff.harness.plugin.planted import planting
from specdiff.harness.plugin.skips import not_applicable

register_emulated_ci(est_time=60)
register_cuda_ci(est_time=300, stage="nightly", runner_config="1-gpu-large")

pytestmark = pytest.mark.xdist_group("labels")

FAULTS = Path(__file__).with_name("false_labels.yaml")
BACKENDS = ["fa3", "fa4", "triton"]
DECODE = Case(Mode.DECODE, (Request(9),))
HISTORY = Case(Mode.LOOP, (Request(2, limit=3),), topk=1, steps=2, draft_tokens=3).replace(
    context_len=16, pool=32, execution="graph"
)
PREFILLED = HISTORY.replace(prefill_graph=True)
CROWDED = HISTORY.replace(requests=(Request(2, limit=1), Request(3, limit=3)), small_graphs=True)
FALSE_LABELS = {
    "verify graph unused": ("fa3", HISTORY, "graph, but no graph of target_verify was replayed"),
    "draft graphs not captured": ("fa3", HISTORY, "graph, but no graph of draft_decode was"),
    "draft extend graph unused": ("triton", HISTORY, "graph, but no graph of draft_extend_v2 was"),
    "prefill graph unused": ("fa3", PREFILLED, "graph, but no graph of a prefill was replayed"),
    "small graph unused": ("fa3", CROWDED, "graph, but no graph of target_verify was replayed"),
    "other class": ("fa3", DECODE, "fa3, but TritonAttnBackend ran its decode"),
    "other draft class": ("fa3", HISTORY, "fa3, but TritonAttnBackend ran its draft_decode"),
    "other version": ("fa4", DECODE, "fa4, but its decode launched FA3, not FA4"),
    "no kernel": ("fa3", DECODE, "fa3, but its decode never launched FA3"),
}


@pytest.fixture(scope="module")
def engine(specdiff):
    """Its workers have every backend, and each fault borrows them."""
    if specdiff.select("fa3", "loop").lane.architecture != "hopper":
        not_applicable("FA3 runs on Hopper")
    with specdiff.engine_with(BACKENDS) as engine:
        yield engine


@pytest.mark.parametrize("fault", FALSE_LABELS)
def test_a_false_label_is_no_pass(engine, fault):
    backend, case, message = FALSE_LABELS[fault]
    with planting(engine, FAULTS, [fault]) as planted:
        result = planted.check(fault, backend, case)
    assert result.verdict == ("fail" if "graph" in fault else "error"), result.message
    assert f"the case says {message}" in result.message


def test_true_labels_pass(specdiff, engine):
    for backend, case in {(backend, case) for backend, case, _ in FALSE_LABELS.values()}:
        result = engine.check(backend, case)
        specdiff.skip_if_inherited(engine, result)
        assert result.verdict == "pass", result.message


def test_a_history_that_needs_no_graph_is_no_pass_for_graphs(specdiff, engine):
    case = HISTORY.replace(requests=(Request(2, limit=1),))
    result = engine.check("fa3", case)
    specdiff.skip_if_inherited(engine, result)
    assert result.verdict == "unsupported"
    assert "no graph to replay" in result.message
    assert specdiff.check("fa3", case.replace(execution="eager")).verdict == "pass"


if __name__ == "__main__":
    sys.exit(run_file(__file__))
