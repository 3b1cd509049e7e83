"""Runs fewer jobs at once while the GPU has no memory left for them."""

import re
from collections import Counter, deque
from collections.abc import Collection

from specdiff.harness.workers.messages import Job, Outcome
from specdiff.harness.workers.process import WorkerProcess

NO_GPU_MEMORY = "the GPU has no memory left; lower -n, or end the other programs on it"
TRIES_BESIDE_OTHERS = 3
# As torch, Triton, cuBLAS and the driver say it. SGLang also passes it on in errors of its own.
_SIGNS = re.compile(r"CUDA( error:|\]:)? out of memory|STATUS_ALLOC_FAILED|ERROR_OUT_OF_MEMORY")


class Crowding:
    """A job that found no memory runs again, and its worker rests until another job has ended.

    For its last try, a job has the pool to itself.
    """

    def __init__(self) -> None:
        self.again, self._resting = deque[Job](), list[WorkerProcess]()
        self._tries = Counter[Job]()

    @property
    def needs_the_pool(self) -> bool:
        return bool(self.again) and self._is_last_try(self.again[0])

    def lets_start(self, worker: WorkerProcess, running: Collection[Job]) -> bool:
        if self.needs_the_pool or (self._tries and any(map(self._is_last_try, running))):
            return not running
        return worker not in self._resting

    def settle(
        self, worker: WorkerProcess, job: Job, outcome: Outcome, running: Collection[Job]
    ) -> Outcome | None:
        """The job's outcome, or None if it is to run again."""
        tries = self._tries.pop(job, 0) if self._tries else 0
        if not _SIGNS.search(outcome.message):
            del self._resting[:1]
            return outcome
        if worker.idle:  # That frees its memory, and ends a capture that was cut short.
            worker.renew()
        if tries == TRIES_BESIDE_OTHERS:
            return Outcome("error", None, NO_GPU_MEMORY, f"{NO_GPU_MEMORY}\n{outcome.message}")
        self._tries[job] = tries + 1
        self._resting += [worker] if running else []
        self.again.append(job)
        return None

    def _is_last_try(self, job: Job) -> bool:
        return self._tries[job] == TRIES_BESIDE_OTHERS
