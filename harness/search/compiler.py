"""Compiles the kernels that cases will need, on workers of its own, while other cases run."""

import heapq
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

from msgspec.structs import replace

from specdiff.cases.errors import UsageError
from specdiff.harness.backends.compiled import HELPERS, Kernel
from specdiff.harness.environment.kernel_cache import KernelCache
from specdiff.harness.workers.messages import Job
from specdiff.harness.workers.pool import Pool

# A case may fail before it reaches its kernel. After this many have, workers compile it themselves.
REHEARSALS = 3


class Compiler:
    """Each missing kernel is compiled once, by a rehearsal of the first case that needs it."""

    def __init__(self, start: Callable[[], Pool], cores: int, cache: KernelCache) -> None:
        self._start, self._cores, self._cache = start, cores, cache
        self._ready: set[Kernel] = set()
        self._claimed: dict[Kernel, Job] = {}
        self._failed: set[Job] = set()
        self._attempts: Counter[Kernel] = Counter()
        self._queue: list[tuple[int, int, Job]] = []
        self._lock, self._stopping = threading.Lock(), False
        self._thread: threading.Thread | None = None

    @property
    def pending(self) -> list[Kernel]:
        with self._lock:
            return list(self._claimed)

    @property
    def count(self) -> int:
        """The kernels that were missing."""
        return len(self._attempts)

    def is_ready(self, job: Job, kernels: frozenset[Kernel]) -> bool:
        """Whether the job can run without compiling. If not, what it lacks is now on its way."""
        with self._lock:
            for kernel in sorted(kernels - self._ready - self._claimed.keys()):
                rehearsal = replace(job, task="compile", kernel=kernel.kind)
                if self._attempts[kernel] >= REHEARSALS or self._cache.has(str(kernel)):
                    self._ready.add(kernel)
                elif rehearsal not in self._failed:
                    self._claim(kernel, rehearsal)
            return self._stopping or kernels.isdisjoint(self._claimed)

    def close(self) -> None:
        self._stopping = True
        if self._thread:
            self._thread.join()

    def _claim(self, kernel: Kernel, rehearsal: Job) -> None:
        self._attempts[kernel] += 1
        if rehearsal not in self._claimed.values():
            # The plan's first cases come first. Then the slowest, so that none is left for last.
            first = self.count <= self._cores or kernel.kind in HELPERS
            rank = 0 if first else 1000 - kernel.seconds
            heapq.heappush(self._queue, (rank, self._attempts.total(), rehearsal))
        self._claimed[kernel] = rehearsal
        if not (self._thread or self._stopping):
            self._thread = threading.Thread(target=self._work, daemon=True)
            self._thread.start()

    def _work(self) -> None:
        try:
            # Code that cannot be loaded is reported by the workers that run the cases.
            with suppress(UsageError), closing(self._start()) as pool:
                for rehearsal, outcome in pool.run(
                    self._rehearsals(pool), until=lambda: self._stopping
                ):
                    self._finish(rehearsal, succeeded=outcome.verdict == "pass")
        finally:
            self._stopping = True

    def _rehearsals(self, pool: Pool) -> Iterator[Job | None]:
        while True:
            with self._lock:
                rehearsal = heapq.heappop(self._queue)[-1] if self._queue else None
            if not rehearsal:
                pool.release_idle_workers()
            yield rehearsal

    def _finish(self, rehearsal: Job, *, succeeded: bool) -> None:
        with self._lock:
            kernels = [kernel for kernel, job in self._claimed.items() if job == rehearsal]
            for kernel in kernels:
                del self._claimed[kernel]
            if succeeded:
                self._cache.note(map(str, kernels))
            else:
                self._failed.add(rehearsal)
