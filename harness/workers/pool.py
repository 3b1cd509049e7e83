"""Spreads jobs over workers."""

import select
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from specdiff.cases.files import write_json
from specdiff.harness.workers.crowding import Crowding
from specdiff.harness.workers.messages import Job, Outcome
from specdiff.harness.workers.process import WorkerProcess
from specdiff.harness.workers.server import Server

SHORT_WAIT, LONG_WAIT = 0.1, 60.0


class Pool:
    def __init__(self, server: Server, size: int, timeout: float) -> None:
        # Also the workers' temporary folder: they are killed, and cannot clean up.
        self._scratch = tempfile.TemporaryDirectory(prefix="specdiff-", ignore_cleanup_errors=True)
        self._patches, self._sources = Path(self._scratch.name, "patches.json"), server.sources
        write_json(self._patches, self._sources)
        setup = msgspec.structs.replace(server.setup, patches_file=str(self._patches))
        self._workers = [WorkerProcess(server, setup, timeout) for _ in range(size)]

    def patch(self, sources: dict[str, str]) -> None:
        """From now on jobs run on these sources, in new processes forked from the workers."""
        if sources != self._sources:
            self.wait_until_ready()
            write_json(self._patches, sources)
            self._sources = sources
            for worker in self._workers:
                worker.renew()

    def release_idle_workers(self) -> None:
        """Ends the processes that have run a job and have none now. That frees their GPU memory."""
        for worker in self._workers:
            if worker.idle and worker.has_run:
                worker.renew()

    def wait_until_ready(self, meanwhile: Callable[[], bool] = bool) -> None:
        """Waits for every worker. Calls `meanwhile` over and over, as long as it returns true."""
        while not all(worker.idle for worker in self._workers):
            self._poll(0 if meanwhile() else LONG_WAIT)

    def run(
        self,
        jobs: Iterable[Job | None],
        until: Callable[[], bool] = bool,
        *,
        on_console: bool = False,
    ) -> Iterator[tuple[Job, Outcome]]:
        """Outcomes as they arrive. A job is taken from `jobs` only when a worker is free for it.

        None in `jobs` means that none is ready yet. If the caller stops early, or `until` returns
        true, the outcomes of jobs still running are dropped. Jobs `on_console` print their output,
        and may stop in a debugger.
        """
        for worker in self._workers if on_console else ():
            worker.attach_console()
        waiting, more, crowding = iter(jobs), True, Crowding()
        running: dict[WorkerProcess, Job] = {}
        while (more or running or crowding.again) and not until():
            if crowding.needs_the_pool:
                self.release_idle_workers()
            for worker in self._workers:
                is_free = worker.idle and crowding.lets_start(worker, running.values())
                if is_free and (more or crowding.again):
                    try:
                        job = crowding.again.popleft() if crowding.again else next(waiting)
                    except StopIteration:
                        job, more = None, False
                    if not job:
                        break
                    running[worker] = job
                    worker.submit(msgspec.structs.replace(job, on_console=on_console))
            if more or running or crowding.again:
                for worker, outcome in self._poll(SHORT_WAIT):
                    if (job := running.pop(worker, None)) and (
                        settled := crowding.settle(worker, job, outcome, running.values())
                    ):
                        yield job, settled

    def run_one(self, job: Job) -> Outcome:
        [(_, outcome)] = self.run([job])
        return outcome

    def run_in_order(self, jobs: list[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Runs distinct jobs, and yields their outcomes in order with any number of workers."""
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

    def _poll(self, longest: float) -> list[tuple[WorkerProcess, Outcome]]:
        patience = min(worker.deadline for worker in self._workers) - time.monotonic()
        readable = select.select(self._workers, [], [], min(max(patience, 0), longest))[0]
        finished = []
        for worker in self._workers:
            worker.show_output()
            if worker in readable:
                outcome = worker.receive()
            else:
                outcome = worker.expire() if time.monotonic() >= worker.deadline else None
            if outcome:
                worker.job = None
                finished.append((worker, outcome))
        return finished
