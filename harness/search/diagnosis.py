"""Runs a failing case again for its log, its trace and its cause."""

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from specdiff.cases.errors import UsageError
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.hunks import failing_hunk
from specdiff.harness.trace.suspect import Suspect
from specdiff.harness.workers.messages import Job, Outcome
from specdiff.harness.workers.pool import Pool
from specdiff.reports.records import Diagnosis, Origin, Result

# These are read as a batch is planned, so it is the tick before that left them wrong.
_READ_A_TICK_LATER = ("contents", "owners", "window", "state")


class Diagnosed(NamedTuple):
    result: Result
    log: str = ""
    trace: str = ""


def diagnose(
    engine: Engine, result: Result, *, rerun: bool = True, blame: bool = True
) -> Diagnosed:
    """Without `rerun`, or if the case does not fail so again, it gives what the first run left.

    With `blame`, it also looks for the hunk of the change that is at fault.
    """
    job = Job(result.backend, result.case)
    first = engine.first_outcomes.get(job, Outcome("fail"))
    if not rerun:
        return Diagnosed(result, first.log, first.trace)
    pool = _pool_for(engine, result)
    job = _at_its_rank(engine, pool, job)
    again = first if result.cause == "hang" else _recorded(pool, job)
    outcome = again if _alike(again, result) else first
    origins = outcome.origins
    if outcome is again and outcome.suspect and outcome.suspect.kind != "end" and not origins:
        located = pool.run_one(replace(job, task="locate", suspect=outcome.suspect))
        origins = located.origins if _alike(located, result) else []
    diagnosis = Diagnosis(origins)
    if result.case.is_history and outcome.trace:
        drawing = replace(job, task="draw", suspect=outcome.suspect, text=outcome.trace)
        if timeline := pool.run_one(drawing).timeline:
            # An exception may come before its tick's first event.
            last = max([timeline.last_tick, *(origin.tick for origin in outcome.origins)])
            timeline = replace(timeline, last_tick=last)
            wrong_from = _wrong_from(outcome.suspect, origins, timeline.last_tick)
            diagnosis = Diagnosis(origins, wrong_from, timeline=timeline)
    # A failure that comes and goes would seem to be cured by any hunk.
    repeats = outcome is again and result.cause != "hang"
    if blame and repeats and result.failed and not result.fixed:
        with suppress(UsageError, OSError):  # A base that cannot be run must not cost the failure.
            diagnosis = replace(diagnosis, hunk=failing_hunk(engine, replace(job, rank=0), origins))
    return Diagnosed(replace(result, diagnosis=diagnosis), outcome.log, outcome.trace)


def debug(engine: Engine, result: Result) -> None:
    """Opens pdb where a diagnosed failure happens."""
    origins = result.diagnosis.origins if result.diagnosis else []
    if result.verdict == "crash":
        print("pdb cannot stop where a worker dies or hangs; -s shows its last output", flush=True)
        return
    pool = _pool_for(engine, result)
    job = _at_its_rank(engine, pool, Job(result.backend, result.case))
    job = replace(job, task="debug", stop_at=next(iter(origins), None))
    list(pool.run([job], on_console=True))


def _at_its_rank(engine: Engine, pool: Pool, job: Job) -> Job:
    """Aims the job at the process that fails."""
    if not job.case.has_peers:
        return job
    return replace(job, rank=(engine.first_outcomes.get(job) or pool.run_one(job)).rank)


def _pool_for(engine: Engine, result: Result) -> Pool:
    return (engine.with_fixes() if result.fixed else engine).start()


def _recorded(pool: Pool, job: Job) -> Outcome:
    """The trace goes through a file, so that it outlives a worker that dies."""
    with tempfile.NamedTemporaryFile() as file:
        outcome = pool.run_one(replace(job, task="record", text=file.name))
        trace = Path(file.name).read_text("utf-8")
    return replace(outcome, trace=trace[: trace.rfind("\n") + 1])


def _alike(outcome: Outcome, result: Result) -> bool:
    return outcome.failed and (outcome.oracle, outcome.cause) == (result.oracle, result.cause)


def _wrong_from(suspect: Suspect | None, origins: list[Origin], last_tick: int) -> int | None:
    if not suspect:
        return last_tick
    if suspect.kind == "end":
        return None
    if origins and origins[0].tick >= suspect.tick - 1:
        return origins[0].tick
    return suspect.tick - (suspect.kind in _READ_A_TICK_LATER)
