"""Reduces failures to one small case for each cause."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import msgspec

from specdiff.cases.coverage import PAIRED
from specdiff.cases.errors import UsageError
from specdiff.cases.families import simpler
from specdiff.cases.simplify import complexity
from specdiff.cases.where import Where
from specdiff.harness.search.diagnosis import diagnose
from specdiff.harness.search.engine import Engine
from specdiff.harness.workers.messages import Job, Outcome, with_note
from specdiff.reports.records import OTHER_OUTPUTS, Result

SHRINK_SECONDS = 60.0
# After this many causes the rest are reported as they were found.
MAX_SHRUNK = 12
_DISTINCTIONS = [
    Where.parse(condition)
    for condition in (*PAIRED, "execution=graph", "topk>1", "page_size>1")
    if condition != "full_batch=1"  # Any bug at the context limit shrinks to a full batch of one.
]


@dataclass(frozen=True)
class Finding:
    smallest: Result
    members: list[Result]
    log: str = ""
    trace: str = ""


def findings(engine: Engine, failures: list[Result], *, shrink: bool = True) -> Iterator[Finding]:
    """Shrinks a failure of each kind, and groups those that fail alike with its features."""
    engine = engine.quiet()
    left, count = sorted(failures, key=lambda result: (result.fixed, complexity(result.case))), 0
    while left:
        first, shrinking = left[0], shrink and count < MAX_SHRUNK
        smallest = _shrink(engine, first) if shrinking else first
        needed = [where for where in _DISTINCTIONS if shrinking and where.matches(smallest.case)]
        members: list[Result] = []
        others: list[Result] = []
        for result in left:
            alike = _alike(result, first) and all(w.matches(result.case) for w in needed)
            known_alike = first.known_issue and result.known_issue == first.known_issue
            (members if alike or known_alike or result is first else others).append(result)
        left, count = others, count + 1
        smallest, log, trace = diagnose(
            engine, smallest, rerun=shrink and smallest.failed, blame=shrinking
        )
        yield Finding(smallest, members, log, trace)


def _alike(one: Result, other: Result) -> bool:
    fields = ("verdict", "oracle", "cause", "known_issue")
    return all(getattr(one, field) == getattr(other, field) for field in fields)


def _shrink(engine: Engine, failure: Result) -> Result:
    if failure.verdict == "inherited":
        return _shrink_inherited(engine, failure)
    if failure.cause == "hang":
        return failure  # Each attempt would take the whole timeout.
    if failure.fixed and not engine.target.fixed:
        with engine.with_fixes() as fixed:
            smallest = _shrink(fixed, failure)
        # Shrunk, it may be clear of the known issues, and then needs no fixes to replay.
        plain = engine.check(smallest.backend, smallest.case)
        return msgspec.structs.replace(smallest, fixed=plain.fixed or not _alike(plain, smallest))
    shrunk = _by_emulation(engine, failure) if _slow_on_a_gpu(engine, failure) else None
    if not (shrunk or _alike(engine.check(failure.backend, failure.case), failure)):
        return with_note(failure, "it did not fail in this way when it was run again")
    smallest = shrunk or _descend(engine, failure)
    wrong_answer = smallest.oracle in ("numeric", "visibility")
    if engine.lane.real and wrong_answer and " is at fault: " not in smallest.message:
        return _with_blame(engine, smallest)
    return smallest


def _shrink_inherited(engine: Engine, found: Result) -> Result:
    if found.known_issue or not found.oracle:
        return found  # The ledger has a small case, and an error needs none.
    failure = msgspec.structs.replace(found, verdict="crash" if found.oracle == "crash" else "fail")
    with engine.with_old_failures() as plain:
        smallest = _shrink(plain, failure)
    checked = engine.check(smallest.backend, smallest.case)
    return checked if checked.failed or checked.verdict == "inherited" else found


def _descend(engine: Engine, failure: Result) -> Result:
    """Shrinks a failure, keeping clear of known issues by their signatures, which is quick.

    If the smallest case turns out to be known, it shrinks again and reviews every case.
    """
    if failure.cause.startswith(OTHER_OUTPUTS):
        smallest = _simplify(engine, failure, engine.by_outputs)
        return (
            smallest if _alike(engine.check(smallest.backend, smallest.case), failure) else failure
        )
    job = Job(failure.backend, failure.case)
    outcome = Outcome("fail", failure.oracle, failure.cause, failure.message)
    if engine.judge(job, outcome).known_issue == failure.known_issue:
        smallest = _simplify(engine, failure, lambda jobs: _by_signature(engine, jobs))
        if engine.check(smallest.backend, smallest.case).verdict != "known":
            return smallest
    return _simplify(engine, failure, lambda jobs: (engine.check(j.backend, j.case) for j in jobs))


def _by_signature(engine: Engine, jobs: list[Job]) -> Iterator[Result]:
    return (engine.judge(job, outcome) for job, outcome in engine.start().run_in_order(jobs))


def _simplify(engine: Engine, best: Result, run: Callable[[list[Job]], Iterator[Result]]) -> Result:
    deadline, tried = time.monotonic() + SHRINK_SECONDS, set()
    while True:
        jobs = [Job(best.backend, case) for case in simpler(best.case) if case not in tried]
        for result in run([job for job in jobs if not engine.refuse(job)]):
            tried.add(result.case)
            if improved := _alike(result, best):
                best = result
            if time.monotonic() > deadline:
                return best
            if improved:
                break
        else:
            return best


def _with_blame(engine: Engine, failure: Result) -> Result:
    """Adds whether the kernel or SGLang's code is at fault, by emulating the whole case."""
    try:
        emulated = engine.emulated.check(failure.backend, failure.case)
    except UsageError:
        return failure
    if emulated.verdict == "pass":
        return with_note(failure, "the kernel is at fault: the case passes when emulated")
    if emulated.oracle in ("numeric", "visibility", "bounds"):
        return with_note(failure, "SGLang's code is at fault: the case fails when emulated too")
    return failure


def _by_emulation(engine: Engine, failure: Result) -> Result | None:
    """Shrinks on the CPU if the bug shows there too, and confirms the smallest case on the GPU."""
    try:
        emulated = engine.emulated.check(failure.backend, failure.case)
        if not emulated.failed:
            return None
        emulated = _descend(engine.emulated, emulated)
    except UsageError:  # This backend cannot be emulated.
        return None
    confirmed = engine.check(failure.backend, emulated.case)
    if not _alike(confirmed, failure):
        return None
    if failure.verdict != "crash":
        return confirmed
    return with_note(confirmed, f"the metadata is at fault: emulated, it gives {emulated.message}")


def _slow_on_a_gpu(engine: Engine, failure: Result) -> bool:
    """Whether each smaller case would cost a new CUDA context, or a kernel of its own."""
    backend = engine.backend(failure.backend)
    compiles = backend.kernels_to_compile(failure.case, engine.lane.architecture)
    return engine.lane.real and (failure.verdict == "crash" or bool(compiles))
