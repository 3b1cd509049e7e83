"""Holds back the failures that may be known, so that many share one change of workers."""

import math
import time
from collections.abc import Iterable, Iterator

from specdiff.harness.workers.messages import Job, Outcome

# The least that a failure waits for others. On a GPU, the end of a round leaves every worker idle
# until the slowest has compiled its kernel. In a long run the wait grows with the run.
PATIENCE_SECONDS = {"emulated": 30.0, "real": 600.0}
# One that no signature explains is likely to be new, and somebody is waiting for it.
UNEXPLAINED_SECONDS = {"emulated": 2.0, "real": 10.0}


class Rounds:
    """Cuts a stream of jobs into rounds, each of which ends when a held failure is due."""

    def __init__(self, jobs: Iterable[Job], kernels: str) -> None:
        self._jobs, self._kernels = iter(jobs), kernels
        self._began, self._due = time.monotonic(), math.inf
        self._held: list[tuple[Job, Outcome]] = []
        self.finished = False

    def next_jobs(self) -> Iterator[Job]:
        while time.monotonic() < self._due:
            if (job := next(self._jobs, None)) is None:
                self.finished = True
                return
            yield job

    def hold(self, job: Job, outcome: Outcome, *, explained: bool) -> None:
        self._held.append((job, outcome))
        now = time.monotonic()
        least = (PATIENCE_SECONDS if explained else UNEXPLAINED_SECONDS)[self._kernels]
        wait = max(least, (now - self._began) / (1 if explained else 4))
        self._due = min(self._due, now + wait)

    def release(self) -> list[tuple[Job, Outcome]]:
        held, self._held, self._due = self._held, [], math.inf
        return held
