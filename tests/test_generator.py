import itertools

import msgspec
import pytest
from hypothesis import given

from specdiff.cases import Case, Mode, Request
from specdiff.cases.coverage import PAIRED, pairs_in
from specdiff.cases.families import problem, simpler
from specdiff.cases.features import FEATURES, features
from specdiff.cases.simplify import complexity
from specdiff.cases.strategies import cases
from specdiff.cases.where import Where
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.builtin import FA3, TRTLLM_MHA
from specdiff.harness.backends.fitting import fitted
from specdiff.harness.backends.registry import find_backend
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE, find_sglang
from specdiff.harness.search.plan import Plan
from specdiff.reference.modes import SINGLE_FORWARD_MODES

SPECULATIVE_MODES = tuple(mode for mode in Mode if mode.speculative)


def plan(where="", modes=Mode, seed=0, backend=FA3):
    return Plan(backend, Architecture.HOPPER, list(modes), Where.parse(where), seed)


@pytest.fixture(scope="module")
def default_plan():
    return plan()


@given(cases())
def test_cases_survive_storage(case):
    stored = msgspec.json.decode(msgspec.json.encode(case), type=Case)
    assert (stored, stored.id) == (case, case.id)


@given(cases(modes=["target_verify"], where="topk>1,page_size>1"))
def test_the_strategy_is_steered(case):
    assert case.mode == Mode.TARGET_VERIFY
    assert min(case.topk, case.page_size) > 1
    assert all(len(request.tree) == case.draft_tokens - 1 for request in case.requests)


@given(cases())
def test_simpler_cases_are_reachable_and_simpler(case):
    for smaller in simpler(case):
        assert problem(smaller) is None
        assert complexity(smaller) < complexity(case)


def test_an_id_depends_on_content_alone():
    case = Case(Mode.DECODE, (Request(3),))
    assert case.id == "4af3df322311"
    assert case.replace(seed=1).id != case.id


def test_one_seed_gives_the_same_cases_everywhere():
    def ids(seed):
        drawn = plan("window=0,chunk=0", [Mode.MIXED], seed)
        return [case.id for case in itertools.islice(drawn, 0, 61, 30)]

    assert ids(7) == ["5d5b148459f1", "fe5241f7330e", "82c93630ce3b"]
    assert not set(ids(7)) & set(ids(8))


@pytest.mark.slow
def test_a_default_run_first_covers_the_grid(default_plan):
    cells = {(c.mode, c.execution, c.topk > 1, c.page_size > 1) for c in default_plan.covering}
    both = (False, True)
    assert cells >= set(itertools.product(SPECULATIVE_MODES, ("eager", "graph"), both, both))
    assert cells >= set(itertools.product([Mode.DECODE], ("eager", "graph"), [False], both))
    assert {mode for mode, *_ in cells} == set(Mode) - {Mode.DLLM_EXTEND}


def test_a_default_run_puts_chunked_layers_and_trees_in_an_swa_pool(default_plan):
    pooled = [case for case in default_plan.covering if case.swa_pool]
    assert any(case.chunk for case in pooled)
    trees = {c.execution for c in pooled if c.mode == Mode.TARGET_VERIFY and c.topk > 1}
    assert trees == {"eager", "graph"}


def test_a_default_run_crosses_each_feature_with_speculation(default_plan):
    covered = set().union(*map(pairs_in, default_plan.covering))
    others = (*SPECULATIVE_MODES, "execution=graph", "topk>1", "page_size>1")
    causal = set(PAIRED) - {"bidirectional=1", "late_tree=1", "kv_capacity>0"}
    causal -= {one.condition for one in FEATURES if one.served_by}  # not by FA3
    only_drafts = {("swa_target=1", Mode.TARGET_VERIFY)}
    assert covered >= set(itertools.product(causal, others)) - only_drafts


@pytest.mark.parametrize("mode", sorted(SPECULATIVE_MODES))
def test_a_default_run_fills_a_graph_to_the_context_limit(default_plan, mode):
    def fills_it(case):
        rows = [case.seq_len(request) for request in case.requests]
        return len(rows) > 1 and rows == [case.context_len - 2] * case.max_batch_size

    graphs = [c for c in default_plan.covering if (c.mode, c.execution) == (mode, "graph")]
    plain = [c for c in graphs if not (c.window or c.chunk or c.mla or c.fp8)]
    assert {case.topk > 1 for case in plain if fills_it(case)} == {False, True}


@pytest.mark.parametrize(
    ("name", "architecture", "pagings"),
    [
        ("fa3", "hopper", (False, True)),
        ("fa4", "hopper", (False, True)),
        ("trtllm_mha", "hopper", (True,)),
        ("trtllm_mha", "blackwell", (True,)),
        ("triton", "hopper", (False, True)),
        ("flashinfer", "hopper", (False, True)),
        ("trtllm_mla", "blackwell", (True,)),
    ],
)
@pytest.mark.slow
def test_a_default_run_gives_every_kind_of_pass_a_long_context(name, architecture, pagings):
    backend = fitted(find_backend(name), find_sglang(DEFAULT_RELEASE))
    planned = Plan(backend, Architecture(architecture), list(SINGLE_FORWARD_MODES), Where(), 0)
    diffusion = {Mode.DLLM_EXTEND} if name in ("fa3", "fa4", "trtllm_mla") else set()
    eager = {mode for mode in Mode if not mode.record.graphs} | (
        {Mode.DLLM_EXTEND} if name == "trtllm_mha" else set()
    )
    expected = {
        (mode, execution, paged)
        for mode in set(SINGLE_FORWARD_MODES) - backend.absent_modes - diffusion
        for execution in (["eager"] if mode in eager else ["eager", "graph"])
        for paged in pagings
    }
    long = [c for c in planned.covering if max(r.prefix for r in c.requests) > 8192]
    plain = [c for c in long if not (c.window or c.chunk or c.sinks or c.softcap or c.fp8)]
    assert {(c.mode, c.execution, c.page_size > 1) for c in plain} == expected


def test_a_default_run_meets_the_rare_heads_and_caches():
    backend = fitted(find_backend("triton"), find_sglang(DEFAULT_RELEASE))
    covering = plan(modes=[Mode.TARGET_VERIFY], backend=backend).covering
    assert {case.head_dim for case in covering} >= {80, 96, 512}
    assert "fp8_e5m2" in {case.kv_dtype for case in covering}


@pytest.mark.slow
def test_the_search_spans_the_stated_ranges(default_plan):
    drawn = list(itertools.islice(default_plan, 3000))
    seen = {field: {features(c)[field] for c in drawn[:1500]} for field in features(drawn[0])}
    assert seen["topk"] >= {1, 2, 4, 8, 16}
    assert seen["page_size"] == {1 << n for n in range(9)}
    assert seen["head_dim"] >= {64, 128, 256}
    assert seen["dtype"] == {"float16", "bfloat16"}
    assert seen["host_lens"] == {0, 1}
    prefixes = [request.prefix for case in drawn for request in case.requests]
    assert min(prefixes) == 0
    assert max(prefixes) > 32000
    assert any(request.shared for case in drawn for request in case.requests)


@pytest.mark.parametrize(
    "where",
    [
        "topk=8,page_size=2,steps=5",
        "seq_len>=32768",
        "seq_len=77,batch_size=33",
        "context_len=64,overshoot>0",
        "full_batch=1,batch_size=5",
        "context_len>100000",
        "topk=6,draft_tokens=13",
        "window=100,sinks=1",
        "head_dim=96,dtype=bf16",
        "v_head_dim=512",
        "mla=1,kv_dtype=fp8",
        "page_size=512",
        "q_heads=32,kv_heads=8",
    ],
)
def test_where_steers_even_to_unusual_values(where):
    drawn = list(itertools.islice(plan(where, [Mode.TARGET_VERIFY]), 12))
    assert len(drawn) == 12
    assert all(map(Where.parse(where).matches, drawn))


def test_refused_modes_are_told_apart_from_impossible_ones():
    trees = plan("topk>1", [Mode.TARGET_VERIFY, Mode.DECODE], backend=TRTLLM_MHA)
    assert trees.modes == []
    assert [case.mode for case in trees.refused] == [Mode.TARGET_VERIFY]


@pytest.mark.parametrize(
    ("tree", "rule"),
    [
        ((0, 1), "lists draft_tokens - 1"),
        ((0, 2, 0), "comes before it"),
        ((0, 1, 0), "ordered by depth"),
        ((0, 1, 2), "at most `steps` deep"),
        ((0, 0, 0), "at most topk children"),
    ],
)
def test_illegal_trees_are_unreachable(tree, rule):
    case = Case(Mode.TARGET_VERIFY, (Request(4, tree=tree),), topk=2, steps=2, draft_tokens=4)
    assert rule in problem(case)


def test_a_diffusion_case_with_only_earlier_batches_is_refused():
    case = Case(Mode.DLLM_EXTEND, (), bidirectional=True, execution="graph", spare=1)
    assert "a batch has from 1 request" in problem(case.replace(earlier=((Request(0, 4),),)))


def test_a_drawn_pool_has_room_for_what_ngram_reserves():
    where = Where.parse("algorithm=ngram,topk=10,steps=2,page_size=1")
    plan = Plan(find_backend("fa3"), Architecture.HOPPER, [Mode.LOOP], where, 0)
    for case in itertools.islice(plan.rest(), 40):
        assert case.pool >= case.context_len + 2 * case.topk
