import itertools

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.cases.families import problem, simpler
from specdiff.cases.features import SWITCHES, variables_of
from specdiff.cases.where import Where
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.builtin import FA3, FLASHINFER
from specdiff.harness.search.plan import Plan
from specdiff.harness.studies.mutation.variety import neighbours, varied
from specdiff.harness.workers.messages import Job

HISTORY = Case(Mode.LOOP, (Request(4, limit=4),), topk=1, steps=2, draft_tokens=3, context_len=32)
HISTORY = HISTORY.replace(pool=64)


def drawn(where, count=60, backend=FA3):
    plan = Plan(backend, Architecture.HOPPER, [Mode.LOOP], Where.parse(where), 0)
    return list(itertools.islice(plan, count))


@pytest.mark.parametrize(
    ("switches", "rule"),
    [
        (("mrop",), "a switch is one of mrope"),
        (("shared_head",), "shared_head needs dp_attention"),
        (("mrope", "mrope"), "each switch is named once"),
    ],
)
def test_a_wrong_switch_is_named(switches, rule):
    assert problem(HISTORY.replace(switches=switches)).startswith(rule)


@pytest.mark.slow
def test_conditions_choose_the_switches():
    assert {case.switches for case in drawn("switches=0")} == {()}
    assert {case.switches for case in drawn("experts=1,switches=1")} == {("experts",)}


@pytest.mark.slow
def test_a_backend_is_not_given_a_switch_that_it_cannot_play():
    assert {"deterministic", "full_prefill_graph"} <= {s for c in drawn("", 90) for s in c.switches}
    others = {name for case in drawn("", 90, FLASHINFER) for name in case.switches}
    assert others
    assert not any(SWITCHES[name].served_by for name in others)


def test_a_switch_is_drawn_only_where_it_has_an_effect():
    assert all("logprobs" in case.asks for case in drawn("prompt_logprobs=1"))
    assert all(len(case.requests) > 2 for case in drawn("every_graph=1"))


def test_the_canary_is_drawn_with_every_pool_that_it_takes():
    cases = drawn("kv_canary=1")
    assert not any(case.recurrent or case.mla for case in cases)
    for where in ("execution=graph", "topk>1", "block_draft=1", "adaptive=1", "dp_attention=1"):
        assert any(map(Where.parse(where).matches, cases)), where


def test_the_fused_verify_gets_a_pool_of_the_models_type():
    cases = drawn("fused_kda_verify=1", 12)
    assert {case.dtype for case in cases} == {"float16", "bfloat16"}
    assert all(variables_of(case)["SGLANG_MAMBA_CONV_DTYPE"] == case.dtype for case in cases)


def test_shrinking_drops_each_switch():
    both = HISTORY.replace(switches=("float32_head", "mrope"))
    assert [case.switches for case in simpler(both)[:2]] == [("mrope",), ("float32_head",)]


def test_a_mutants_few_cases_differ():
    alike = [Job("fa3", HISTORY.replace(seed=seed)) for seed in range(20)]
    others = [Job("triton", HISTORY), Job("fa3", HISTORY.replace(dp_attention=True))]
    branches = {job: {(1, 2)} for job in (*alike, *others)} | {alike[9]: {(1, 3)}}
    chosen = varied([*alike, *others], 6, branches)
    assert (chosen[:4], set(chosen[4:])) == ([*alike[:3], alike[9]], set(others))


def test_neighbours_keep_to_the_conditions():
    near = list(neighbours([Job("fa3", HISTORY)], ["fa3", "triton"], Where.parse("mrope=0")))
    assert {job.backend for job in near} == {"fa3", "triton"}
    switches = {name for job in near for name in job.case.switches}
    assert "deterministic" in switches
    assert "mrope" not in switches
