"""Histories of each draft algorithm, with real layers, graphs and what requests ask for."""

import sys

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.features import SWITCHES
from specdiff.cases.features.asks import ASKS
from specdiff.cases.features.models import MODEL_SWITCHES
from specdiff.cases.features.ranks import OF_RANKS
from specdiff.cases.features.sparse import SPARSE_FIELDS
from specdiff.cases.features.states import STATE_FIELDS
from specdiff.cases.where import Where
from specdiff.ci.register import register_cuda_ci, register_emulated_ci, run_file
from specdiff.harness.plugin.skips import not_applicable

register_emulated_ci(est_time=80)
# Nightly until it has been timed on a GPU.
register_cuda_ci(est_time=600, stage="nightly", runner_config="1-gpu-large")

pytestmark = pytest.mark.xdist_group("algorithms")

SERVERS = (
    "adaptive=1",
    "window>0,swa_pool=1",
    "kv_dtype=fp8_e4m3",
    "mla=1",
    "prefill_graph=1",
    *("attn_tp=2", "dp_attention=1", "pp=2", "disaggregated=1"),
    "mixed_chunk=1,topk=1",
    "hicache=1,state=none",
    "operations=1",
    "rejection=1,sampling=1",
)


def search(specdiff, where):
    if specdiff.engine.lane.real and Where.parse(where).excludes_zero & OF_RANKS:
        not_applicable("several ranks are only emulated")
    specdiff.search("fa3", "loop", where=where, cases=2)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_algorithm(specdiff, algorithm):
    specdiff.search("fa3", "loop", where=f"algorithm={algorithm},hidden_states=0", cases=3)


@pytest.mark.parametrize("server", SERVERS)
def test_server(specdiff, server):
    search(specdiff, f"algorithm=eagle,{server}")


@pytest.mark.parametrize("ask", ASKS)
def test_ask(specdiff, ask):
    specdiff.search("fa3", "loop", where=f"algorithm=eagle,{ask}=1", cases=2)


@pytest.mark.parametrize(
    "switch", sorted(SWITCHES.keys() - STATE_FIELDS - SPARSE_FIELDS - MODEL_SWITCHES)
)
def test_switch(specdiff, switch):
    search(specdiff, f"{switch}=1,state=none,hidden_states=0")


@pytest.mark.parametrize("verify", ["ragged=0", "compact=1"])
def test_a_selector(specdiff, verify):
    specdiff.search("fa3", "loop", where=f"selector=1,{verify},state=none,hidden_states=0", cases=2)


def test_a_ragged_history_may_end_before_it_has_a_budget(specdiff):
    case = Case(Mode.LOOP, (Request(4, limit=2),), algorithm="dspark", topk=1, steps=2).replace(
        draft_tokens=3, ragged=True, overlap=True, context_len=28, pool=72
    )
    assert specdiff.select("fa3", "loop").check("fa3", case).verdict == "unsupported"


if __name__ == "__main__":
    sys.exit(run_file(__file__))
