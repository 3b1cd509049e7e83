"""What a worker does with a job: judge its case, and perhaps measure that."""

import pkgutil

import msgspec

from specdiff.harness.backends.record import SGLANG_DRIVER
from specdiff.harness.backends.registry import find_backend
from specdiff.harness.faults import describe, is_device_fault
from specdiff.harness.kernels.taps import untapped
from specdiff.harness.lane import Lane
from specdiff.harness.sglang_adapter.releases import missing_for
from specdiff.harness.workers.execute import execute
from specdiff.harness.workers.memory import release_spare_memory
from specdiff.harness.workers.messages import MISSING_NAME, Job, Outcome
from specdiff.harness.workers.profiler import sampling

KIT_DRIVER = "specdiff.harness.sglang_adapter.passes.kit:run"


def perform(job: Job, lane: Lane) -> Outcome:
    backend = find_backend(job.backend)
    if backend.driver == SGLANG_DRIVER and (lacks := missing_for(backend, job.case, lane)):
        return Outcome("error", None, MISSING_NAME, lacks[0])
    if job.traced:
        from specdiff.harness.workers.tracing import tracing

        with tracing(job.traced) as arcs:
            outcome = execute(backend, job.case, lane)
        return msgspec.structs.replace(outcome, arcs=arcs)
    if job.task == "profile":
        with sampling() as seconds:
            outcome = execute(backend, job.case, lane)
        return msgspec.structs.replace(outcome, profile=dict(seconds))
    if job.task == "kit":
        try:
            with untapped():
                pkgutil.resolve_name(KIT_DRIVER)(job.backend, job.case, lane.device)
        except Exception as error:
            return Outcome("crash" if is_device_fault(error) else "error", message=describe(error))
        return Outcome("pass")
    outcome = execute(backend, job.case, lane)
    if lane.real and outcome.verdict != "crash":
        release_spare_memory()
    return outcome
