"""Runs one case in this process and judges it."""

import pkgutil
import traceback
from bdb import BdbQuit
from collections import Counter
from collections.abc import Callable
from functools import partial

import msgspec
import torch

from specdiff.cases.case import Case
from specdiff.cases.families import family_of
from specdiff.cases.features.runtime import has_streams_within_a_step
from specdiff.harness.backends.record import SGLANG_DRIVER, Backend
from specdiff.harness.environment.mismatches import mismatch_behind
from specdiff.harness.faults import (
    HarnessFault,
    Violation,
    describe,
    innermost_place,
    is_device_fault,
)
from specdiff.harness.hooks import require_installed
from specdiff.harness.kernels.taps import AGREEMENT_STEPS, Logged, logging_launches
from specdiff.harness.lane import Lane
from specdiff.harness.names import missing_name, renamed, respelled
from specdiff.harness.trace.log import Trace
from specdiff.harness.trace.suspect import Suspect
from specdiff.harness.workers.locating.origins import origins_in
from specdiff.harness.workers.messages import MISSING_NAME, QUIT, Outcome, with_note
from specdiff.harness.workers.racing import check_races
from specdiff.reference.modes import Mode

STALLED = "its streams were stalled; if this is a race, --device cpu names the two accesses"


def execute(
    backend: Backend,
    case: Case,
    lane: Lane,
    trace: Trace,
    on_violation: Callable[[Violation], None] = lambda violation: None,
    judge: Callable[..., Outcome] | None = None,
) -> Outcome:
    """By default, the judge is that of the case's family."""
    judge, events = judge or pkgutil.resolve_name(family_of(case.mode).judge), Counter[str]()
    try:
        with torch.no_grad(), logging_launches() as launches:
            try:
                if backend.driver == SGLANG_DRIVER:
                    parts = [
                        part.name for part in backend.involved_in(case)[:1] + (backend.phases or ())
                    ]
                    require_installed([*parts, "mla"] if case.expands_mla else parts)
                outcome: Outcome = judge(backend, case, lane, events, trace)
                check_races(trace, partial(judge, backend, case, lane))
            except Violation as violation:
                failure = _failure(violation, backend.serving(case), lane, launches)
                outcome = _wrong_install(violation) or _with_leads(failure, violation, case, trace)
                if lane.real and case.mode == Mode.LOOP and has_streams_within_a_step(case):
                    outcome = with_note(outcome, STALLED)
                on_violation(violation)
        return msgspec.structs.replace(outcome, events=dict(+events))
    except BdbQuit:
        return Outcome("error", None, QUIT, "the debugger was quit, or had no input")
    except Exception as error:
        if is_device_fault(error):
            return Outcome("crash", "crash", "device fault", str(error).strip().splitlines()[0])
        if backend.has_record and (line := missing_name(error)):
            return Outcome("error", None, MISSING_NAME, line)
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


def _failure(violation: Violation, backend: Backend, lane: Lane, launches: list[Logged]) -> Outcome:
    if lane.real:
        torch.cuda.synchronize()  # A pending device fault belongs to this case.
    message = str(violation)
    if violation.oracle == "exception" and not (lane.real or backend.has_record):
        message = f"{backend.name} may need kernels that have no stand-in: {message}"
        return Outcome("error", None, violation.cause, message)
    if violation.oracle in ("numeric", "visibility") and launches:
        message += _blame(violation, launches)
    # Known issues name SGLang's functions as its releases do.
    cause = respelled(violation.cause, {new or "": old for old, new in renamed.items()})
    return Outcome("fail", violation.oracle, cause, message, keys=violation.keys)


def _with_leads(failure: Outcome, violation: Violation, case: Case, trace: Trace) -> Outcome:
    """Adds where SGLang raised, or else what a second run has to look for."""
    if not violation.suspect and (
        origins := origins_in(violation.__cause__ or violation, trace.tick)
    ):
        return msgspec.structs.replace(failure, origins=origins)
    suspect = violation.suspect or Suspect("end" if case.is_history else "batch", tick=trace.tick)
    return msgspec.structs.replace(failure, suspect=suspect, origins=violation.origins)


def _blame(violation: Violation, launches: list[Logged]) -> str:
    for entry in launches:
        if not entry.agrees_with_stand_in():
            kernel = entry.launch.kernel
            return f"\nthe kernel is at fault: {kernel}'s stand-in gives another answer"
    if violation.excess <= AGREEMENT_STEPS:
        return ""  # A kernel that agrees with its stand-in can still be this far off.
    return "\nthe metadata is at fault: the stand-in kernel gives the same answer"
