"""The coordinator and the layouts of ranks, without SGLang."""

from itertools import islice

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.cases.families import problem, simpler
from specdiff.cases.layout import places_of
from specdiff.cases.ranks import on_one_gpu
from specdiff.cases.where import Where
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.registry import find_backend
from specdiff.harness.cluster.calls import Exchange, Finished, Idle, Mail, Receive, Send, Tick
from specdiff.harness.cluster.coordinator import Coordinator
from specdiff.harness.cluster.processes import Died, link, play_ranks
from specdiff.harness.search.plan import Plan

ONE = Case(Mode.LOOP, (Request(1, limit=2),), topk=1, steps=1, draft_tokens=2).replace(
    context_len=12, pool=32
)
TP, BOTH = ONE.replace(attn_tp=2), ("tp", (0, 1))


def after(*calls, case=TP):
    coordinator = Coordinator(places_of(case))
    for rank, call in calls:
        coordinator.handle(rank, call)
    return coordinator.answers


def test_a_collective_waits_for_each_member():
    first, second = (Exchange(BOTH, "a sum", "a.py:1", data) for data in "xy")
    assert after((0, first)) == {}
    assert after((1, second), (0, first)) == {0: ["x", "y"], 1: ["x", "y"]}


def test_collectives_that_differ_name_both_lines():
    calls = [Exchange(BOTH, f"a sum of {n}", f"a.py:{n}", None) for n in (1, 2)]
    [told] = after(*enumerate(calls)).values()
    assert told.message.splitlines()[1:] == [
        "rank 0 is in a sum of 1 on tp, at a.py:1",
        "rank 1 is in a sum of 2 on tp, at a.py:2",
    ]


def test_a_wait_for_a_rank_that_has_ended_is_a_deadlock():
    told = after((0, Exchange(BOTH, "a sum", "a.py:1", None)), (1, Finished(None, False)))[0]
    assert (told.cause, told.message.splitlines()[-1]) == ("deadlock", "rank 1 has ended")


def test_a_message_must_have_the_size_that_is_asked_for():
    channel = "pp", 0, 1, 0
    sent = 0, Send(channel, "2 int64", "a.py:1", b"data")
    assert after(sent, (1, Receive(channel, 0, "2 int64", "a.py:2"))) == {1: b"data"}
    assert after(sent, (1, Receive(channel, 0, "3 int64", "a.py:2")))[1].cause == "messages differ"


def test_the_seed_decides_which_server_goes_on():
    def going_on(seed):
        ticks = [(rank, Tick(True, False)) for rank in (0, 1)]
        return after((0, Mail(1, "x")), *ticks, case=ONE.replace(disaggregated=True, seed=seed))

    assert {str(going_on(seed)) for seed in range(20)} == {"{0: []}", "{1: ['x']}"}


def test_forked_ranks_exchange_and_a_death_is_named():
    def play(place):
        return link().call(Exchange(BOTH, "a sum", "a.py:1", place.rank))

    assert play_ranks(places_of(TP), play, lambda result: False) == {0: [0, 1], 1: [0, 1]}
    with pytest.raises(Died) as death:
        play_ranks(places_of(TP), lambda place: 1 / (1 - place.rank) and play(place), bool)
    assert (death.value.place.rank, death.value.exit_code) == (1, 1)


def test_each_request_is_served_by_one_group_of_ranks():
    requests = Request(1, limit=2), Request(1, limit=2, rank=1)
    case = TP.replace(dp_attention=True, requests=requests, disaggregated=True, prefill_tp=1)
    assert [(str(p), p.requests, p.twins) for p in places_of(case)[1:]] == [
        ("decode rank 1", [0], (0, 1)),
        ("decode rank 2", [1], (2, 3)),
        ("decode rank 3", [1], (2, 3)),
        ("prefill rank 0", [0, 1], (4,)),
    ]
    assert any(not smaller.dp_attention for smaller in simpler(case))
    assert "less than attn_dp" in problem(TP.replace(requests=requests))


@pytest.mark.parametrize("prefill_dp", [(), ("prefill_dp",)])
def test_both_servers_give_a_request_one_room_that_names_its_prefill_rank(prefill_dp):
    requests, switches = (Request(1), Request(1, rank=1)), (*prefill_dp, "second_rank")
    case = ONE.replace(dp_attention=True, requests=requests, disaggregated=True, switches=switches)
    places = places_of(case)
    assert len({(place.room(0), place.room(1)) for place in places}) == 1
    served = [place.requests for place in places if place.role == "prefill"]
    assert served == ([[1], [0]] if prefill_dp else [[0, 1]])


def test_one_gpu_is_given_no_pipelined_prefill_server():
    where = on_one_gpu(Where.parse("disaggregated=1"))
    plan = Plan(find_backend("fa3"), Architecture.HOPPER, [Mode.LOOP], where, 0)
    assert not any(case.needs_several_gpus for case in islice(plan.rest(), 40))


@pytest.mark.parametrize(
    "where",
    [
        *("tp=2", "tp=4,attn_dp=2", "attn_dp=4", "pp=2", "pp_async=1", "disaggregated=1"),
        *("prefill_tp=2", "prefill_pp=1", "prefill_dp=1", "prompts_only=1"),
    ],
)
def test_each_layout_can_be_asked_for(where):
    plan = Plan(find_backend("fa3"), Architecture.HOPPER, [Mode.LOOP], Where.parse(where), 0)
    case = next(plan.rest())
    assert case.has_peers
    assert Where.parse(where).matches(case)


@pytest.mark.parametrize("verdict", ["fail", "pass"])
def test_a_server_stops_ticking_once_the_other_has_ended(verdict):
    def play(place):
        if place.index:
            return verdict
        try:
            for _ in range(100):
                link().call(Tick(busy=False, is_last=False))
        except Idle:
            return "idle"
        return "never stopped"

    places = places_of(ONE.replace(disaggregated=True))
    results = play_ranks(places, play, lambda result: result == "fail")
    assert results == ({1: "fail"} if verdict == "fail" else {1: "pass", 0: "idle"})
