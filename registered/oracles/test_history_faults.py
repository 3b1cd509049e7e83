"""Histories catch faults in the scheduler, the graph runners and the code that only a GPU runs."""

import itertools
import re
import sys
from pathlib import Path

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.cases.ranks import alone_unless_asked
from specdiff.cases.where import Where
from specdiff.ci.register import register_cuda_ci, register_emulated_ci, run_file
from specdiff.harness.plugin.planted import planting
from specdiff.harness.plugin.skips import not_applicable
from specdiff.harness.search.plan import Plan
from specdiff.harness.workers.messages import Job

register_emulated_ci(est_time=60)
register_cuda_ci(est_time=300, stage="nightly", runner_config="1-gpu-large")

pytestmark = pytest.mark.xdist_group("history faults")

FAULTS = Path(__file__).with_name("history_faults.yaml")
CHAIN = Case(Mode.LOOP, (Request(4, limit=12),), topk=1, steps=2, draft_tokens=3).replace(
    context_len=32, pool=64, overlap=True
)
DFLASH = CHAIN.replace(algorithm="dflash")
NGRAM = CHAIN.replace(algorithm="ngram", topk=2)
CAUSES = {
    "low limit": "wrong limit",
    "keys not stored": "wrong committed target K",
    "first token as bonus": "wrong token in verify",
    "off by one": "wrong position in draft extend|wrong accept",
}
GRAPHS = CHAIN.replace(execution="graph")
SAMPLED = GRAPHS.replace(requests=(Request(4, limit=8, asks=("sampling",)),), rejection=True)
RANKS = CHAIN.replace(dp_attention=True)
# By fault: a history that shows it, and the cause that it must name.
SHOWN_BY = {
    "minimum dropped": (
        CHAIN.replace(requests=(Request(4, limit=3, stop=2, asks=("min_tokens",)),)),
        "wrong",
    ),
    "distribution left in the pool": (SAMPLED, "wrong draft distribution"),
    "stale distribution": (SAMPLED, "wrong draft distribution"),
    "one result buffer": (
        CHAIN.replace(algorithm="dflash"),
        ("read in copy_to_cpu on copy_stream against write", "overwritten result"),
    ),
    "rows left out of the gather": (RANKS.replace(switches=("second_rank",)), "wrong"),
    "rows left out of the routing": (RANKS.replace(switches=("experts",)), "wrong"),
    "draft positions stand still": (
        GRAPHS.replace(algorithm="eagle3", switches=("mrope",)),
        "wrong position in draft extend",
    ),
    "prompt logprobs shifted": (
        CHAIN.replace(
            requests=(Request(4, limit=1, asks=("logprobs",)),), switches=("prompt_logprobs",)
        ),
        "wrong logprobs",
    ),
    "front tokens forgotten": (
        CHAIN.replace(requests=(Request(6, limit=3),), algorithm="multi_layer", state="mamba2"),
        "wrong token in draft extend",
    ),
    "block counted short": (CHAIN.replace(algorithm="dspark"), "wrong statistic"),
    "selector always greedy": (
        DFLASH.replace(selector=True, requests=(Request(4, limit=6, asks=("sampling",)),)),
        "wrong draft sampling",
    ),
    "estimator misses a request": (
        CHAIN.replace(algorithm="dspark", ragged=True, switches=("online_estimator",)),
        "wrong statistic",
    ),
    "ring keeps a whole prompt": (
        DFLASH.replace(
            causal_block=True, switches=("sliding_draft",), requests=(Request(20, limit=4),)
        ),
        "wrong keys in draft block",
    ),
    "narrow lengths for the tree": (CHAIN.replace(topk=2), "RuntimeError"),
    "narrow candidates": (CHAIN.replace(topk=2), "RuntimeError"),
    "captured with a short field": (GRAPHS, "short field"),
    "compact verify never replayed": (
        # One step, since a second would race with its result.
        CHAIN.replace(algorithm="dspark", ragged=True, compact=True, execution="graph").replace(
            requests=(Request(4, limit=2),)
        ),
        "no replay of the target's verify",
    ),
    "canary skips a phase": (CHAIN.replace(switches=("kv_canary",)), "InterpreterError"),
    "lookup of a short text": (NGRAM, "wrong lookup"),
    "matches kept for ever": (
        NGRAM.replace(requests=(Request(4, limit=2), Request(4, limit=14))),
        "leaked match",
    ),
}
ONLY_EMULATED = {
    "distribution left in the pool": "it depends on the allocator",
    "ring keeps a whole prompt": "it is a race",
    "canary skips a phase": "its assertion ends the worker",
}


@pytest.fixture(scope="module")
def engine(specdiff):
    return specdiff.select("fa3", "loop")


@pytest.mark.parametrize("fault", CAUSES)
def test_a_chain_shows(engine, fault):
    with planting(engine, FAULTS, [fault]) as planted:
        result = planted.check(fault, "fa3", CHAIN)
    assert result.verdict == "fail", result.message
    assert re.match(CAUSES[fault], result.cause)


@pytest.mark.parametrize("fault", SHOWN_BY)
def test_a_fault_of_one_setting_shows(specdiff, engine, fault):
    case, cause = SHOWN_BY[fault]
    if refused := engine.refuse(Job("fa3", case)):
        not_applicable(refused.message)
    if case.needs_several_gpus and engine.lane.real:
        not_applicable("several ranks are only emulated")
    if fault in ONLY_EMULATED and engine.lane.real:
        not_applicable(f"on a GPU, {ONLY_EMULATED[fault]}")
    assert specdiff.check("fa3", case).verdict == "pass"
    with planting(engine, FAULTS, [fault]) as planted:
        result = planted.check(fault, "fa3", case)
    assert result.cause.startswith(cause), result.message


@pytest.mark.parametrize("fault", ["idle rank drafts once less", "idle rank never drafts"])
def test_an_idle_rank_must_keep_step(specdiff, engine, fault):
    late = CHAIN.replace(requests=(Request(4, limit=2, arrives=4),), dp_attention=True)
    if refused := engine.refuse(Job("fa3", late)):
        not_applicable(refused.message)
    if engine.lane.real:
        not_applicable("several ranks are only emulated")
    assert specdiff.check("fa3", late).verdict == "pass"
    with planting(engine, FAULTS, [fault]) as planted:
        assert planted.check(fault, "fa3", late).cause == "collectives differ"


@pytest.mark.parametrize(("prompt", "stop"), [(17, 1), (2, 16)])
def test_a_stop_token_may_be_sampled_past_a_limit_that_the_pool_lowers(specdiff, prompt, stop):
    request = Request(prompt, stop=stop, asks=("min_tokens",))
    tight = DFLASH.replace(requests=(request,), steps=1, draft_tokens=2)
    tight = tight.replace(page_size=16, context_len=27, pool=48)
    result = specdiff.check("fa3", tight)
    assert result.verdict == "pass", result.message


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("graph", ["verify", "draft"])
def test_the_first_generated_histories_show_stale_padding(engine, graph, seed):
    fault = f"stale {graph} padding"
    eagle = alone_unless_asked(Where.parse("algorithm=eagle"))
    plan = Plan(engine.backend("fa3"), engine.lane.architecture, [Mode.LOOP], eagle, seed)
    graphed = [case for case in itertools.islice(plan, 10) if case.execution == "graph"]
    graphed.sort(key=lambda case: -len(case.requests))  # A lone request needs no padding.
    if not graphed:
        not_applicable("FA3 does not run on this class")
    with planting(engine, FAULTS, [fault]) as planted:
        results = (planted.check(fault, "fa3", case) for case in graphed)
        assert any(result.cause.startswith(f"wrong keys in {graph}") for result in results)


if __name__ == "__main__":
    sys.exit(run_file(__file__))
