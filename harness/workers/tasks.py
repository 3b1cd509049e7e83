"""What a worker does with a job: judge its case, and perhaps measure that."""

import pkgutil
import traceback
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import torch
from filelock import FileLock
from msgspec.structs import replace

from specdiff.harness.backends.record import SGLANG_DRIVER
from specdiff.harness.backends.registry import find_backend
from specdiff.harness.environment.kernel_cache import lock_file
from specdiff.harness.faults import describe, is_device_fault
from specdiff.harness.kernels.taps import logging_launches, untapped
from specdiff.harness.lane import Lane
from specdiff.harness.sglang_adapter.rehearsal import rehearse
from specdiff.harness.trace.log import Trace, encode
from specdiff.harness.workers import diagnosing
from specdiff.harness.workers.compile_time import timing_compilers
from specdiff.harness.workers.console import logging_all, passing_breakpoints
from specdiff.harness.workers.execute import execute
from specdiff.harness.workers.memory import release_spare_memory
from specdiff.harness.workers.messages import Job, Outcome, with_note
from specdiff.harness.workers.profiler import sampling
from specdiff.harness.workers.ranks import on_each_rank
from specdiff.harness.workers.scripts import run_script
from specdiff.harness.workload import Workload
from specdiff.reference.modes import SINGLE_FORWARD_MODES

KIT_DRIVER = "specdiff.harness.sglang_adapter.passes.kit:run"
OUTPUTS_JUDGE = "specdiff.harness.workers.model_judge:judge_outputs"
WITNESS_TASKS = "specdiff.harness.sglang_adapter.models.witness_tasks"


def perform(job: Job, lane: Lane) -> Outcome:
    with ExitStack() as stack:
        if job.on_console or job.task == "record":
            stack.enter_context(logging_all())
        # Another debugger would end the tracing that leads to the fault.
        stops = job.on_console and job.task != "debug"
        notes = [] if stops else stack.enter_context(passing_breakpoints())
        waits = stack.enter_context(timing_compilers()) if lane.real else []
        outcome = on_each_rank(job, lane, _perform) if job.forks else _perform(job, lane)
    outcome = replace(outcome, compiling=sum(waits))
    return with_note(outcome, *notes) if notes else outcome


def _perform(job: Job, lane: Lane) -> Outcome:
    backend = find_backend(job.backend)
    trace, run = Trace(), partial(execute, backend, job.case, lane)
    if job.task == "record":
        with open(job.text, "w", encoding="utf-8") as file:
            return run(Trace(file))
    if job.task == "locate":
        return diagnosing.locate(job, run)
    if job.task == "debug":
        return diagnosing.debug(job, run)
    if job.task == "draw":
        return diagnosing.draw(job)
    if job.task == "outputs":
        judge = partial(pkgutil.resolve_name(OUTPUTS_JUDGE), job.text)
        return execute(backend, job.case, lane, trace, judge=judge)
    if job.task in ("write", "score"):
        return _for_a_witness(job, lane)
    if job.traced:
        from specdiff.harness.workers.tracing import tracing

        with tracing(job.traced) as arcs:
            outcome = run(trace)
        return replace(outcome, arcs=arcs)
    if job.task == "profile":
        with sampling() as seconds:
            outcome = run(trace)
        return replace(outcome, profile=dict(seconds))
    if job.task == "compile":
        return _compile(job, lane)
    if job.task == "script":
        # Another package's backend runs without SGLang, which this import needs.
        from specdiff.harness.sglang_adapter.features.sparse import prepare_sparse_kernels

        prepare_sparse_kernels(backend, lane)
        return run_script(job.text, lane.device)
    if job.task == "kit":
        try:
            with untapped():
                pkgutil.resolve_name(KIT_DRIVER)(job.backend, job.case, lane.device)
        except Exception as error:
            return Outcome("crash" if is_device_fault(error) else "error", message=describe(error))
        return Outcome("pass")
    outcome = run(trace)
    if lane.real and outcome.verdict != "crash":
        release_spare_memory()
    return replace(outcome, trace=encode(trace.events)) if outcome.failed else outcome


def _for_a_witness(job: Job, lane: Lane) -> Outcome:
    task = pkgutil.resolve_name(f"{WITNESS_TASKS}:{job.task}")
    try:
        with torch.no_grad():
            task(find_backend(job.backend), job.case, lane, Path(job.text))
    except Exception as error:
        traceback.print_exc()
        return Outcome("crash" if is_device_fault(error) else "error", message=describe(error))
    if lane.real:
        release_spare_memory()
    return Outcome("pass")


def _compile(job: Job, lane: Lane) -> Outcome:
    """Rehearses the case. A `pass` says only that it got as far as its kernel."""
    backend = find_backend(job.backend)

    def run() -> None:
        if job.case.mode in SINGLE_FORWARD_MODES:
            workload = Workload(job.case, torch.device(lane.device))
            pkgutil.resolve_name(backend.driver)(backend, workload, lane)
        elif execute(backend, job.case, lane, Trace()).verdict == "crash":
            torch.cuda.synchronize()  # It raises the fault again.

    kernels = sorted(backend.kernels_to_compile(job.case, lane.architecture))
    locks = [lock_file(str(kernel)) for kernel in kernels if kernel.kind == job.kernel]
    try:
        with ExitStack() as stack, torch.no_grad(), logging_launches():
            for lock in locks:  # Another process that wants the kernel waits, and finds it cached.
                stack.enter_context(FileLock(lock))
            rehearse(job.kernel, run) if backend.driver == SGLANG_DRIVER else run()
    except Exception as error:
        return Outcome("crash" if is_device_fault(error) else "error", message=describe(error))
    release_spare_memory()
    return Outcome("pass")
