"""Divides a search's cases among machines."""

from collections.abc import Iterable

from specdiff.harness.backends.compiled import HELPERS, Kernel
from specdiff.harness.workers.messages import Job

# After about a default run's worth of cases, running them takes longer than compiling for them.
CASES_BY_KERNEL = 750


class Shares:
    """Every machine sees all the jobs in the same order, and so divides them alike."""

    def __init__(self, count: int) -> None:
        self._seconds = dict.fromkeys(range(1, count + 1), 0)
        self._owners: dict[Kernel, int] = {}
        self._early: dict[Job, int] = {}

    def of(self, job: Job, kernels: Iterable[Kernel]) -> int:
        """The share, from 1. Early cases that need one attention kernel stay together."""
        by_id = int(job.case.id, 16) % len(self._seconds) + 1
        if job not in self._early and len(self._early) < CASES_BY_KERNEL:
            attention = sorted(kernel for kernel in kernels if kernel.kind not in HELPERS)
            self._early[job] = self._owner_of(attention) if attention else by_id
        return self._early.get(job, by_id)

    def _owner_of(self, attention: list[Kernel]) -> int:
        """The share that has one of these kernels, else the one with the least to compile."""
        owners = [self._owners[kernel] for kernel in attention if kernel in self._owners]
        share = owners[0] if owners else min(self._seconds, key=self._seconds.__getitem__)
        for kernel in attention:
            if kernel not in self._owners:
                self._owners[kernel] = share
                self._seconds[share] += kernel.seconds
        return share
