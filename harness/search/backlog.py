"""Planned cases that wait for a worker or for a kernel."""

import time
from collections.abc import Callable, Iterator

from specdiff.harness.backends.compiled import Kernel
from specdiff.harness.search.compiler import Compiler
from specdiff.harness.workers.messages import Job

LOOKAHEAD = 1000


class Backlog:
    """Hands out the first job whose kernels are ready. It yields None while there is none.

    With `holding`, only opening jobs run while one of them waits, so that a search with a time
    limit leaves the cores to the compiler until its clock starts. Slow kernels hold nothing back.
    """

    def __init__(
        self,
        jobs: Iterator[tuple[Job, bool]],
        kernels_of: Callable[[Job], frozenset[Kernel]],
        compiler: Compiler | None,
        *,
        holding: bool,
    ) -> None:
        self._jobs, self._kernels_of, self._compiler = jobs, kernels_of, compiler
        self._holding = holding
        self._waiting: list[tuple[Job, bool, frozenset[Kernel]]] = []
        self._held_since: float | None = None
        self._held = self._inside_cases = 0.0
        self._passed_over: set[Job] = set()  # opening jobs that have waited for a slow kernel

    @property
    def seconds_compiling(self) -> float:
        """For how long the search has been waiting for kernels."""
        return self._held + (time.monotonic() - self._held_since if self._held_since else 0)

    def note_compiling(self, total: float) -> None:
        """Takes the seconds for which cases have compiled so far, as they ran."""
        self._held += 0 if self._held_since else total - self._inside_cases
        self._inside_cases = total

    def overdue(self) -> Iterator[Job | None]:
        """Once time is up: the opening jobs that have not run for want of a slow kernel."""
        self._waiting = [entry for entry in self._waiting if entry[0] in self._passed_over]
        self._jobs = iter(())
        yield from self

    def plan_one(self) -> bool:
        """Takes one more job from the plan, and orders its kernels. False if there is no room."""
        if len(self._waiting) >= LOOKAHEAD or not (planned := next(self._jobs, None)):
            return False
        job, opening = planned
        self._waiting.append(
            (job, opening, self._kernels_of(job) if self._compiler else frozenset())
        )
        self._is_ready(self._waiting[-1])
        return True

    def __iter__(self) -> Iterator[Job | None]:
        while self._waiting or self.plan_one():
            index = self._first_ready()
            if index is not None:
                yield self._waiting.pop(index)[0]
            elif not self.plan_one():
                yield None

    def _first_ready(self) -> int | None:
        if not self._compiler:
            return 0
        ready = [self._is_ready(entry) for entry in self._waiting]
        held = False
        for (job, opening, kernels), ok in zip(self._waiting, ready, strict=True):
            if opening and not ok and any(kernel.is_slow for kernel in kernels):
                self._passed_over.add(job)
            else:
                held |= opening and not ok
        self._held = self.seconds_compiling
        self._held_since = time.monotonic() if held or not any(ready) else None
        for index, (_, opening, _) in enumerate(self._waiting):
            if ready[index] and (opening or not (held and self._holding)):
                return index
        return None

    def _is_ready(self, entry: tuple[Job, bool, frozenset[Kernel]]) -> bool:
        return not self._compiler or self._compiler.is_ready(entry[0], entry[2])
