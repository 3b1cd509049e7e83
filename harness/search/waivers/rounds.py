"""Holds back the failures that may be known, so that many are reviewed together."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from specdiff.harness.workers.messages import Job, Outcome

# The least that a failure waits for others. In a long run the wait grows with the run.
PATIENCE_SECONDS = 30.0
# One that no signature explains is likely to be new, and somebody is waiting for it.
UNEXPLAINED_SECONDS = 2.0
# The base tells a new failure in one run, even if it has a known issue's signature.
BASE_SECONDS = 6.0


class Rounds:
    """Cuts a stream of jobs into rounds. A round ends when a held failure is due for its review.

    None in the stream means that the workers have nothing to run. A round then ends early, so
    that they can give the newly held failures their quick review. With a base, it also ends
    for that review alone: at once for the first failure that no signature explains.
    """

    def __init__(self, jobs: Iterable[Job | None], *, has_base: bool = False) -> None:
        self._jobs, self._has_base = iter(jobs), has_base
        self._due_on_base, self._all_explained = math.inf, True
        self._began, self._due = time.monotonic(), math.inf
        self._new: dict[Job, Outcome] = {}
        self._held: dict[Job, Outcome] = {}
        self._repeats: Counter[Job] = Counter()
        self.finished = False

    def next_jobs(self) -> Iterator[Job | None]:
        for job in self._jobs:
            yield job
            if (job is None and self._new) or time.monotonic() >= min(self._due, self._due_on_base):
                return
        self.finished = True

    def hold(self, job: Job, outcome: Outcome, *, explained: bool) -> None:
        self._new[job] = self._held[job] = outcome
        self._repeats[job] += 1
        now = time.monotonic()
        least = PATIENCE_SECONDS if explained else UNEXPLAINED_SECONDS
        self._due = min(self._due, now + max(least, (now - self._began) / (1 if explained else 4)))
        if self._has_base:
            is_first = self._all_explained and not explained
            wait = 0 if is_first else max(BASE_SECONDS, now - self._began)
            self._due_on_base = min(self._due_on_base, now + wait)
        self._all_explained &= explained

    def take_new(self) -> dict[Job, Outcome]:
        """The failures that have been held since the last call."""
        new, self._new, self._due_on_base = self._new, {}, math.inf
        return new

    def due(self) -> dict[Job, Outcome]:
        """The failures to review in full now."""
        return dict(self._held) if self.finished or time.monotonic() >= self._due else {}

    def release(self, job: Job) -> int:
        """Forgets a failure that has its ruling. Returns how often it was held."""
        del self._held[job]
        if not self._held:
            self._due = math.inf
        return self._repeats.pop(job)
