"""Spreads jobs over workers."""

import select
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from specdiff.cases.files import write_json
from specdiff.harness.workers.messages import Job, Outcome, Setup
from specdiff.harness.workers.process import WorkerProcess


class Pool:
    def __init__(self, setup: Setup, size: int, timeout: float, sources: dict[str, str]) -> None:
        # Also the workers' temporary folder: they are killed, and cannot clean up.
        self._scratch = tempfile.TemporaryDirectory(prefix="specdiff-", ignore_cleanup_errors=True)
        self._patches, self._sources = Path(self._scratch.name, "patches.json"), sources
        write_json(self._patches, sources)
        setup = msgspec.structs.replace(setup, patches_file=str(self._patches))
        self._workers = [WorkerProcess(setup, timeout, self._scratch.name) for _ in range(size)]

    def patch(self, sources: dict[str, str]) -> None:
        """From now on jobs run on these sources, in new processes forked from the workers."""
        if sources != self._sources:
            self.wait_until_ready()
            write_json(self._patches, sources)
            self._sources = sources
            for worker in self._workers:
                worker.renew()

    def wait_until_ready(self) -> None:
        while not all(worker.idle for worker in self._workers):
            self._poll()

    def run(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Outcomes as they arrive. A job is taken from `jobs` only when a worker is free for it.

        If the caller stops early, the outcomes of jobs still running are dropped.
        """
        waiting: Iterator[Job] | None = iter(jobs)
        running: dict[WorkerProcess, Job] = {}
        while waiting or running:
            for worker in self._workers:
                if waiting and worker.idle:
                    if job := next(waiting, None):
                        worker.submit(running.setdefault(worker, job))
                    else:
                        waiting = None
            if waiting or running:
                for worker, outcome in self._poll():
                    if worker in running:
                        yield running.pop(worker), outcome

    def run_in_order(self, jobs: list[Job]) -> Iterator[tuple[Job, Outcome]]:
        """For distinct jobs. The order makes a search independent of the number of workers."""
        arriving, arrived = self.run(jobs), {}
        for job in jobs:
            while job not in arrived:
                done, outcome = next(arriving)
                arrived[done] = outcome
            yield job, arrived[job]

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._scratch.cleanup()

    def _poll(self) -> list[tuple[WorkerProcess, Outcome]]:
        patience = min(worker.deadline for worker in self._workers) - time.monotonic()
        readable = select.select(self._workers, [], [], min(max(patience, 0), 60))[0]
        finished = []
        for worker in self._workers:
            if worker in readable:
                outcome = worker.receive()
            else:
                outcome = worker.expire() if time.monotonic() >= worker.deadline else None
            if outcome:
                worker.job = None
                finished.append((worker, outcome))
        return finished
