"""The oracles of histories, on stored traces. `python tests/traces/record.py` renews those."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from specdiff.cases.files import load_case
from specdiff.harness.faults import Refused, Violation
from specdiff.harness.oracles.evidence import feature_without_occasion
from specdiff.harness.oracles.history.judge import Judge
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.trace.events import Planned, Ran, Seen, Sent, Settled
from specdiff.harness.trace.log import decode, encode

TRACES = Path(__file__).with_name("traces")
each_trace = pytest.mark.parametrize("name", ["tree", "block", "hybrid"])


def stored(name):
    case = load_case(TRACES / f"{name}.json").case
    return case, list(decode((TRACES / f"{name}.jsonl").read_text()))


def judge(case, events):
    oracles = Judge(Script(case), Counter())
    for event in events:
        oracles(event)
    return feature_without_occasion(case, events)


def first(events, kind, holds):
    return next(event for event in events if isinstance(event, kind) and holds(event))


@each_trace
def test_a_trace_passes_and_is_stored_whole(name):
    case, events = stored(name)
    assert judge(case, events) is None
    assert encode(events) == (TRACES / f"{name}.jsonl").read_text()


def leak_a_slot(events):
    first(events, Planned, lambda plan: plan.tick == 2).free.pop()


def free_a_slot_in_use(events):
    plan = first(events, Planned, lambda plan: plan.tick == 2)
    plan.free.append(plan.holdings[0].slots[0])


def send_another_token(events):
    first(events, Sent, lambda sent: sent.tokens).tokens[-1] ^= 1


def lose_the_drafts_call(events):
    del first(events, Ran, lambda ran: ran.requests and not ran.spans).calls[0]


def count_a_verify_twice(events):
    after = first(events, Settled, lambda settled: settled.after[0].verifies).after
    after[0] = after[0]._replace(verifies=after[0].verifies + 1)


@each_trace
@pytest.mark.parametrize(
    ("spoil", "oracle"),
    [
        (leak_a_slot, "ledger"),
        (free_a_slot_in_use, "ledger"),
        (count_a_verify_twice, "ledger"),
        (send_another_token, "tokens"),
        (lose_the_drafts_call, "draft"),
    ],
)
def test_a_spoiled_trace_fails(name, spoil, oracle):
    case, events = stored(name)
    spoil(events)
    with pytest.raises(Violation) as raised:
        judge(case, events)
    assert raised.value.oracle == oracle


def test_a_spoiled_state_fails():
    case, events = stored("hybrid")
    pool = first(events, Planned, lambda plan: plan.tick == 2).state_pool
    pool.states[pool.live[0]].window[-1] += 1
    with pytest.raises(Violation) as raised:
        judge(case, events)
    assert raised.value.oracle == "state"


@each_trace
def test_a_trace_without_evidence_is_no_pass(name):
    case, events = stored(name)
    with pytest.raises(Refused, match="not seen to run"):
        judge(case, [event for event in events if not isinstance(event, Seen)])


def test_an_event_keeps_its_node_rank_and_stream():
    event = Seen("overlap", tick=3, node=1, rank=2, stream="copy")
    assert list(decode(encode([event]))) == [event]


def test_the_oracles_need_no_sglang():
    code = f"""
import runpy, sys
sys.modules["sglang"] = None
own = runpy.run_path({__file__!r})
own["judge"](*own["stored"]("tree"))
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
