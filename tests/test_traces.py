"""The oracles of histories, on stored traces. `python tests/traces/record.py` renews those."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from specdiff.cases.files import load_case
from specdiff.harness.faults import Refused, Violation
from specdiff.harness.oracles.evidence import feature_without_occasion, findings_of
from specdiff.harness.oracles.history.judge import Judge
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.oracles.history.timeline import timeline_of
from specdiff.harness.trace.events import Ended, Planned, Ran, Seen, Sent, Settled
from specdiff.harness.trace.log import decode, encode
from specdiff.reference.toy_models import PRIME
from specdiff.reports.diagnosis import describe_timeline

TRACES = Path(__file__).with_name("traces")
each_trace = pytest.mark.parametrize("name", ["tree", "block", "hybrid"])


def stored(name):
    case = load_case(TRACES / f"{name}.json").case
    return case, list(decode((TRACES / f"{name}.jsonl").read_text()))


def judge(case, events):
    oracles = Judge(Script(case), Counter())
    for event in events:
        oracles(event)
    return feature_without_occasion(findings_of(case, events))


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


def violation_in(case, events):
    with pytest.raises(Violation) as raised:
        judge(case, events)
    return raised.value


@each_trace
@pytest.mark.parametrize(("other", "said"), [(1, "token 1"), (None, "nothing")])
def test_a_wrong_slot_is_said_to_hold_what_it_does(name, other, said):
    case, events = stored(name)
    plan = first(events, Planned, lambda plan: plan.tick == 2)
    slots, (_, digests) = plan.holdings[0].slots, plan.contents[0]
    digests[slots[0]] = digests[slots[other]] if other else 0
    violation = violation_in(case, events)
    assert str(violation).endswith(f"of request 0's token 0\nit holds {said}")
    timeline = timeline_of(Script(case), events, violation.suspect)
    assert (timeline.slot, timeline.last_tick, len(timeline.owners)) == (slots[0], 2, 3)
    assert list(describe_timeline(timeline))[-1].endswith("the fault shows")


@pytest.mark.parametrize(
    ("weights", "said"),
    [
        ((-1, 0), "it missed token 0"),
        ((0, 1), "it also saw token 1"),
        ((-1, 1), "it saw token 1 in place of token 0"),
        ((-1, -1), "it missed tokens 0 to 1"),
    ],
)
def test_wrong_keys_are_named(weights, said):
    case, events = stored("block")
    step = first(events, Ran, lambda ran: ran.requests[:1] == [0] and not ran.spans)
    rows, keys = step.calls[-1].rows, Script(case).generations[0].target_keys(2).digests
    gained = sum(weight * sum(key) for weight, key in zip(weights, keys, strict=True))
    rows[0] = rows[0]._replace(seen=(rows[0].seen + gained) % PRIME)
    assert str(violation_in(case, events)).endswith(said)


@each_trace
def test_a_timeline_accepts_the_tokens_that_were_emitted(name):
    case, events = stored(name)
    steps = [event for event in events if isinstance(event, Ran) and not event.spans]
    verifies = [m for m in timeline_of(Script(case), events, None).marks if m.kind == "verify"]
    drafts = [[mark.tokens[node] for node in mark.accepted[1:]] for mark in verifies]
    assert drafts == [emitted[:-1] for step in steps for emitted in step.emitted]
    assert any(drafts)


def test_a_fault_that_only_the_end_shows_is_given_no_tick():
    case, events = stored("tree")
    first(events, Ended, bool).limits[0] = 0
    assert violation_in(case, events).suspect.kind == "end"


def test_a_number_of_numpys_is_stored_as_a_number():
    assert next(decode(encode([Sent(0, [np.int64(7)], None)]))).tokens == [7]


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
