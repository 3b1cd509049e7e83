"""The oracle `race` on SGLang's scheduler."""

import sys
from pathlib import Path

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.ci.register import register_cpu_ci, register_emulated_ci, run_file
from specdiff.harness.plugin.planted import planting
from specdiff.harness.plugin.skips import not_applicable
from specdiff.harness.search.diagnosis import diagnose
from specdiff.harness.trace.events import Ended
from specdiff.harness.trace.log import decode
from specdiff.harness.workers.messages import Job
from specdiff.reports.diagnosis import describe_diagnosis

register_emulated_ci(est_time=40)
register_cpu_ci(est_time=0, suite="base-a-test-cpu", disabled="specdiff suite runs it")

FAULTS = Path(__file__).with_name("history_faults.yaml")
REQUESTS = (Request(6, limit=8), Request(7, shared=5, arrives=3, limit=4))
SERVED = Case(
    Mode.LOOP,
    REQUESTS,
    topk=1,
    steps=2,
    draft_tokens=3,
    context_len=24,
    pool=96,
    overlap=True,
    execution="graph",
)
# Each was read in SGLang's source. A wait that a GPU does not have would hide races.
WAITS = {
    "eagle": set(),
    "dflash": set(),
    "dspark": set(),
    "ngram": {"NGRAMWorker._prepare_draft_tokens"},
}


@pytest.fixture(scope="module")
def engine(specdiff):
    engine = specdiff.select("fa3", "loop")
    if engine.lane.real:
        not_applicable("only emulated histories are checked for races")
    return engine


@pytest.mark.parametrize("algorithm", WAITS)
def test_only_these_calls_make_the_host_wait(engine, algorithm, tmp_path):
    case = SERVED.replace(algorithm=algorithm, topk=2 if algorithm == "ngram" else 1)
    job = Job("fa3", case, "record", text=str(tmp_path / "trace"))
    if refused := engine.refuse(job):
        not_applicable(refused.message)
    engine.start().run_one(job)
    *_, ended = decode((tmp_path / "trace").read_text())
    assert isinstance(ended, Ended)
    assert set(ended.host_waits) == WAITS[algorithm]


def test_a_race_names_its_buffer_its_lines_and_its_harm(engine):
    case, fault = SERVED.replace(algorithm="dflash"), "one result buffer"
    with planting(engine, FAULTS, [fault]) as planted:
        result = planted.check(fault, "fa3", case)
        result = diagnose(planted.engine, result, blame=False).result
    assert result.oracle == "race", result.message
    assert "missing: a wait of forward_stream for copy_stream after that read" in result.message
    assert "with copy_stream delayed, the history fails" in result.message
    assert result.diagnosis.origins[1].frames[0].function == "GenerationBatchResult.copy_to_cpu"
    drawn = "\n".join(describe_diagnosis(result.diagnosis))
    assert "copy_stream: reads" in drawn
    assert "forward_stream: writes" in drawn


if __name__ == "__main__":
    sys.exit(run_file(__file__))
