"""Planned cases that wait for a worker or for a kernel."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from specdiff.harness.backends.compiled import Kernel
from specdiff.harness.search.compiler import Compiler
from specdiff.harness.workers.messages import Job

LOOKAHEAD = 1000


@dataclass
class _Entry:
    job: Job
    opening: bool
    kernels: frozenset[Kernel]
    ready: bool = False
    passed_over: bool = False  # it is an opening job, and has waited for a slow kernel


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
        self._waiting: list[_Entry] = []
        self._held_since: float | None = None
        self._held = self._inside_cases = 0.0

    @property
    def seconds_compiling(self) -> float:
        """For how long the search has been waiting for kernels."""
        return self._held + (time.monotonic() - self._held_since if self._held_since else 0)

    def note_compiling(self, total: float) -> None:
        """Takes the seconds for which cases have compiled so far, as they ran."""
        self._held += 0 if self._held_since else total - self._inside_cases
        self._inside_cases = total

    def until(self, is_over: Callable[[], bool]) -> Iterator[Job | None]:
        """The jobs, and then the opening ones that have not run for want of a slow kernel."""
        jobs = iter(self)
        with suppress(StopIteration):
            while not is_over():
                yield next(jobs)
        self._waiting = [entry for entry in self._waiting if entry.passed_over]
        self._jobs = iter(())
        yield from self

    def plan_one(self) -> bool:
        """Takes one more job from the plan, and orders its kernels. False if there is no room."""
        if len(self._waiting) >= LOOKAHEAD or not (planned := next(self._jobs, None)):
            return False
        job, opening = planned
        kernels = self._kernels_of(job) if self._compiler else frozenset()
        self._waiting.append(entry := _Entry(job, opening, kernels))
        self._ask_for(entry)
        return True

    def __iter__(self) -> Iterator[Job | None]:
        while self._waiting or self.plan_one():
            index = self._first_ready()
            if index is not None:
                yield self._waiting.pop(index).job
            elif not self.plan_one():
                yield None

    def _first_ready(self) -> int | None:
        held = False
        for entry in (entry for entry in self._waiting if not entry.ready):
            self._ask_for(entry)
            if entry.opening and not entry.ready:
                entry.passed_over = any(kernel.is_slow for kernel in entry.kernels)
                held |= not entry.passed_over
        free = not (held and self._holding)
        ready = (at for at, e in enumerate(self._waiting) if e.ready and (e.opening or free))
        first = next(ready, None)
        self._held = self.seconds_compiling
        starved = first is None and any(entry.passed_over for entry in self._waiting)
        self._held_since = time.monotonic() if held or starved else None
        return first

    def _ask_for(self, entry: _Entry) -> None:
        entry.ready = not self._compiler or self._compiler.is_ready(entry.job, entry.kernels)
