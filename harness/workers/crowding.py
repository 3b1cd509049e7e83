"""Runs fewer jobs at once while the GPU has no memory left for them."""

import re
from collections import deque

from specdiff.harness.workers.messages import Job, Outcome
from specdiff.harness.workers.process import WorkerProcess

NO_GPU_MEMORY = "the GPU has no memory left; lower -n, or end the other programs on it"
# As torch, Triton, cuBLAS and the driver say it. SGLang also passes it on in errors of its own.
_SIGNS = re.compile(r"CUDA( error:|\]:)? out of memory|STATUS_ALLOC_FAILED|ERROR_OUT_OF_MEMORY")


class Crowding:
    """A job that found no memory runs again, and its worker rests until another job has ended."""

    def __init__(self) -> None:
        self.again, self.resting = deque[Job](), list[WorkerProcess]()
        self._tried_alone: set[Job] = set()

    def settle(
        self, worker: WorkerProcess, job: Job, outcome: Outcome, *, alone: bool
    ) -> Outcome | None:
        """The job's outcome, or None if it is to run again."""
        if not (sign := _SIGNS.search(outcome.message)):
            del self.resting[:1]
            return outcome
        if worker.idle:  # That frees its memory, and ends a capture that was cut short.
            worker.renew()
        if alone and job in self._tried_alone:
            self._tried_alone.remove(job)
            said = outcome.message[sign.start() :].partition("\n")[0][:200]
            return Outcome("error", None, NO_GPU_MEMORY, f"{NO_GPU_MEMORY}: {said}")
        if alone:
            self._tried_alone.add(job)
        else:
            self.resting.append(worker)
        self.again.append(job)
        return None
