"""Runs one case in this process and judges it."""

import pkgutil
import traceback
from collections import Counter

import msgspec
import torch

from specdiff.cases.case import Case
from specdiff.harness.backends.record import LOOP_DRIVER, SAMPLING_DRIVER, Backend
from specdiff.harness.device.sightings import watching
from specdiff.harness.environment.mismatches import mismatch_behind
from specdiff.harness.faults import (
    HarnessFault,
    Violation,
    describe,
    innermost_place,
    is_device_fault,
)
from specdiff.harness.kernels.taps import AGREEMENT_STEPS, Logged, logging_launches
from specdiff.harness.lane import Lane
from specdiff.harness.observation import Observation
from specdiff.harness.oracles.attention.groups import grouped
from specdiff.harness.oracles.attention.numeric import check_numeric
from specdiff.harness.oracles.attention.visibility import check_visibility
from specdiff.harness.oracles.attention.writes import check_writes
from specdiff.harness.oracles.history.judge import Judge
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.oracles.sampling.judge import check_sampling
from specdiff.harness.oracles.sampling.trials import Trials
from specdiff.harness.workers.labels import false_label, needed_no_graph
from specdiff.harness.workers.limits import beyond_emulation, beyond_memory, beyond_rounding
from specdiff.harness.workers.messages import Outcome
from specdiff.harness.workload import Workload
from specdiff.reference.modes import SINGLE_FORWARD_MODES, Mode

REAL_TRIALS, EMULATED_TRIALS = 4096, 64
NO_STEP = "every request ended in its prefill, so the history had no graph to replay"


def execute(backend: Backend, case: Case, lane: Lane) -> Outcome:
    if not lane.real and (reason := beyond_emulation(backend.serving(case).name, case)):
        return Outcome("unsupported", message=reason)
    if reason := beyond_rounding(case):
        return Outcome("unsupported", message=reason)
    if case.mode in SINGLE_FORWARD_MODES and (reason := beyond_memory(case, lane)):
        return Outcome("unsupported", message=reason)
    tally: Counter[str] = Counter()
    try:
        with torch.no_grad(), logging_launches() as launches, watching() as seen:
            try:
                outcome = Outcome("pass", headroom=_run(backend, case, lane, tally))
            except Violation as violation:
                failure = _failure(violation, backend.serving(case), lane, launches)
                outcome = _wrong_install(violation) or failure
        if outcome.verdict == "pass" and case.mode != Mode.SAMPLING:
            if untrue := false_label(backend, case, seen):
                return Outcome("error", None, untrue, untrue)
            if needed_no_graph(case, seen):
                return Outcome("unsupported", message=NO_STEP)
        return msgspec.structs.replace(outcome, events=dict(+tally))
    except Exception as error:
        if is_device_fault(error):
            return Outcome("crash", "crash", "device fault", str(error).strip().splitlines()[0])
        return _wrong_install(error) or _error(error)


def _wrong_install(error: Exception) -> Outcome | None:
    """An `error`, if a kernel package of the wrong version is behind the exception."""
    origin = error.__cause__ if isinstance(error, Violation | HarnessFault) else error
    if not (origin and (mismatch := mismatch_behind(origin))):
        return None
    message = f"the install is at fault: {mismatch}; install that version. {describe(origin)}"
    return Outcome("error", None, message, message)


def _error(error: Exception) -> Outcome:
    if isinstance(error, HarnessFault):
        message = f"{error} [{innermost_place(traceback.extract_tb(error.__traceback__))}]"
        return Outcome("error", None, message, message)
    return Outcome("error", None, type(error).__name__, traceback.format_exc(limit=-6))


def _run(backend: Backend, case: Case, lane: Lane, tally: Counter[str]) -> float | None:
    if case.mode == Mode.LOOP:
        script = Script(case)
        pkgutil.resolve_name(LOOP_DRIVER)(backend, script, lane, Judge(script, tally))
        return None
    if case.mode == Mode.SAMPLING:
        trials = Trials(case, REAL_TRIALS if lane.real else EMULATED_TRIALS)
        check_sampling(trials, pkgutil.resolve_name(SAMPLING_DRIVER)(backend, trials, lane))
        return None
    workload = Workload(case, torch.device(lane.device))
    return judge(workload, pkgutil.resolve_name(backend.driver)(backend, workload, lane))


def _failure(violation: Violation, backend: Backend, lane: Lane, launches: list[Logged]) -> Outcome:
    if lane.real:
        torch.cuda.synchronize()  # A pending device fault belongs to this case.
    message = str(violation)
    if violation.oracle == "exception" and not (lane.real or backend.has_record):
        message = f"{backend.name} may need kernels that have no stand-in: {message}"
        return Outcome("error", None, violation.cause, message)
    if violation.oracle in ("numeric", "visibility") and launches:
        message += _blame(violation, launches)
    return Outcome("fail", violation.oracle, violation.cause, message, keys=violation.keys)


def judge(workload: Workload, observation: Observation) -> float:
    """Applies the oracles, the most telling first. Returns the numeric headroom."""
    check_writes(workload, observation)
    groups = grouped(workload)
    check_visibility(workload, observation, groups)
    headroom = check_numeric(workload, observation, groups)
    if (dtype := observation.outputs[0].dtype) != workload.dtype:
        raise Violation("output", "output type", f"the output is {dtype}, not {workload.dtype}")
    return headroom


def _blame(violation: Violation, launches: list[Logged]) -> str:
    for entry in launches:
        if not entry.agrees_with_stand_in():
            kernel = entry.launch.kernel
            return f"\nthe kernel is at fault: {kernel}'s stand-in gives another answer"
    if violation.excess <= AGREEMENT_STEPS:
        return ""  # A kernel that agrees with its stand-in can still be this far off.
    return "\nthe metadata is at fault: the stand-in kernel gives the same answer"
