"""Holds back the failures that may be known, so that many share one change of workers."""

import math
import time
from collections.abc import Iterable, Iterator

from specdiff.harness.workers.messages import Job, Outcome

# The least that a failure waits for others. Later it waits as long as the run has lasted.
PATIENCE_SECONDS = {"emulated": 10.0, "real": 40.0}
# One that no signature explains is likely to be new, and somebody is waiting for it.
UNEXPLAINED_SHARE = 0.2


class Rounds:
    """Cuts a stream of jobs into rounds, each of which ends when a held failure is due."""

    def __init__(self, jobs: Iterable[Job], kernels: str) -> None:
        self._jobs, self._patience = iter(jobs), PATIENCE_SECONDS[kernels]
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
        wait = max(self._patience, now - self._began) * (1 if explained else UNEXPLAINED_SHARE)
        self._due = min(self._due, now + wait)

    def release(self) -> list[tuple[Job, Outcome]]:
        held, self._held, self._due = self._held, [], math.inf
        return held
