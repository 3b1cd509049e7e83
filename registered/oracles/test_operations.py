"""Histories with operations or the hierarchical cache pass, and catch faults in those."""

import re
import sys
from pathlib import Path

import pytest

from specdiff.cases import Case, Command, Mode, Request
from specdiff.cases.features.operations import MESSAGES
from specdiff.ci.register import register_cpu_ci, register_emulated_ci, run_file
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.oracles.history.timeline import timeline_of
from specdiff.harness.plugin.planted import planting
from specdiff.harness.plugin.skips import not_applicable
from specdiff.harness.trace.log import decode
from specdiff.harness.workers.messages import Job

register_emulated_ci(est_time=60)
register_cpu_ci(est_time=0, suite="base-a-test-cpu", disabled="specdiff suite runs it")

pytestmark = pytest.mark.xdist_group("operations")

FAULTS = Path(__file__).with_name("operation_faults.yaml")
SERVED = Case(Mode.LOOP, (Request(4, limit=14),), topk=1, steps=1, draft_tokens=2).replace(
    context_len=20, pool=26, overlap=True, execution="graph"
)
EVICTED = SERVED.replace(
    hicache=True, requests=(*[Request(11, limit=1)] * 4, Request(11, shared=10, arrives=8, limit=4))
)


def commanded(*kinds):
    return SERVED.replace(commands=tuple(Command(2 + 4 * at, k) for at, k in enumerate(kinds)))


# By fault: a history that shows it, and the cause that it must name.
SHOWN_BY = {
    "pause ignored": (commanded("pause"), "ran while paused"),
    "retraction left out": (commanded("retract"), "not retracted"),
    "flush keeps the cache": (commanded("retract_and_flush"), "not flushed"),
    "draft not updated": (commanded("update"), "wrong version in the draft"),
    "update does not wait": (
        commanded("update_in_place").replace(algorithm="dflash"),
        "read in .* against write in update_",
    ),
    "timeout ignored": (commanded("running_timeout"), "outlived its timeout"),
    "draft left on the device": (EVICTED, "wrong committed draft"),
    "load not waited for": (EVICTED, "write in .* on host_to_device_stream against read"),
}


@pytest.fixture(scope="module")
def engine(specdiff):
    engine = specdiff.select("fa3", "loop")
    if refused := engine.refuse(Job("fa3", EVICTED)):
        not_applicable(refused.message)
    return engine


@pytest.mark.parametrize("kind", MESSAGES)
def test_each_command_is_carried_out(engine, kind):
    result = engine.check("fa3", commanded(kind))
    assert result.verdict == "pass", result.message
    assert result.events.keys() >= {*MESSAGES[kind]} - {"nothing"}
    assert ("ended by abort" in result.events) == (kind == "running_timeout")


@pytest.mark.parametrize(
    "switches", [(), ("packed_draft", "write_back"), ("kernel_copies", "packed_draft")]
)
def test_an_evicted_prefix_comes_back(engine, switches):
    result = engine.check("fa3", EVICTED.replace(switches=switches))
    assert (result.verdict, result.events.get("cache hits")) == ("pass", 1), result.message


def test_a_request_that_timed_out_may_be_prefilled_again_in_chunks(engine):
    commands = Command(3, "running_timeout"), Command(4, "retract")
    requests = Request(9, limit=6), Request(9, arrives=2, limit=6)
    case = SERVED.replace(commands=commands, requests=requests, prefill_chunk=3, pool=35)
    result = engine.check("fa3", case.replace(overlap=False))
    assert (result.verdict, result.events.get("ended by abort")) == ("pass", 1), result.message


def recorded(engine, case, file):
    [(_, outcome)] = engine.start().run([Job("fa3", case, "record", text=str(file))])
    assert outcome.verdict == "pass", outcome.message
    return file.read_text()


@pytest.mark.parametrize("case", [commanded("update", "running_timeout"), EVICTED])
def test_a_history_gives_the_same_trace_twice(engine, case, tmp_path):
    if engine.lane.real:
        not_applicable("on a GPU, the tick at which a copy ends varies")
    assert recorded(engine, case, tmp_path / "first") == recorded(engine, case, tmp_path / "second")


def marks_of_the_server(engine, case, folder):
    events = list(decode(recorded(engine, case, folder / "trace")))
    return [mark for mark in timeline_of(Script(case), events, None).marks if mark.request < 0]


def test_the_timeline_has_each_command_and_refusal(engine, tmp_path):
    marks = marks_of_the_server(engine, commanded("pause"), tmp_path)
    assert [(mark.tick, mark.kind, mark.detail) for mark in marks] == [
        (2, "is sent", "`pause in place`"),
        (3, "is sent", "`flush`"),
        (3, "refuses it", ""),
        (4, "is sent", "`continue`"),
    ]


def test_the_timeline_follows_the_host_cache(engine, tmp_path):
    marks = marks_of_the_server(engine, EVICTED, tmp_path)
    assert marks[0].detail == "10 slots on the host"  # EAGLE caches the 10 pairs of 11 tokens.


@pytest.mark.parametrize("fault", SHOWN_BY)
def test_a_fault_is_caught(engine, fault):
    case, cause = SHOWN_BY[fault]
    if engine.lane.real and " against " in cause:
        not_applicable("only emulated histories are checked for races")
    with planting(engine, FAULTS, [fault]) as planted:
        result = planted.check(fault, "fa3", case)
    assert re.match(cause, result.cause), result.message


if __name__ == "__main__":
    sys.exit(run_file(__file__))
