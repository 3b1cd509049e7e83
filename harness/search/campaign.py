"""Runs the plans of several backends side by side, within a budget."""

import itertools
import time
from collections.abc import Collection, Iterator
from functools import cached_property

import msgspec

from specdiff.cases.errors import UsageError
from specdiff.cases.generate import why_short_of_the_limit
from specdiff.cases.where import Where
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.plan import Plan
from specdiff.harness.workers.messages import Job
from specdiff.reference.modes import SINGLE_FORWARD_MODES
from specdiff.reports.options import Search
from specdiff.reports.records import Result

DEFAULT_RANDOM_CASES = 50


class Campaign:
    def __init__(self, engine: Engine, search: Search) -> None:
        self._engine, self._search = engine, search
        where, modes = Where.parse(search.where), list(search.modes or SINGLE_FORWARD_MODES)
        self.plans = [
            Plan(engine.backend(name), engine.lane.architecture, modes, where, search.seed)
            for name in search.backends or engine.backends
        ]
        self.why_short_of_the_limit = why_short_of_the_limit(where)
        if not any(plan.modes or plan.refused for plan in self.plans):
            among = f" in {', '.join(search.modes)}" if search.modes else ""
            rule = "".join(f" ({r})" for r, _ in self.plans[0].obstacles.most_common(1) if r)
            raise ImpossibleSearch(
                f"no case that a server can reach{among} was found to meet '{where}'{rule};"
                " loosen --where or --mode"
            )

    @property
    def size(self) -> int | None:
        """The number of cases, unless only time limits it."""
        budgets = [self._budget(plan) for plan in self.plans if plan.modes]
        return None if None in budgets else sum(filter(None, budgets))

    @property
    def unsupported(self) -> dict[str, list[str]]:
        """The modes that each backend refuses outright."""
        return {p.backend.name: [case.mode.value for case in p.refused] for p in self.plans}

    @cached_property
    def asked(self) -> dict[str, list[str]]:
        """The modes that each backend must be tested in. `--cases N` asks only for those N."""
        asked = {}
        for plan in self.plans:
            left = set(plan.modes if self._search.cases else ())
            for case in itertools.islice(plan, self._search.cases or 0):
                left.discard(case.mode)
                if not left:
                    break
            asked[plan.backend.name] = [mode.value for mode in plan.modes if mode not in left]
        return asked

    def results(
        self, done: Collection[tuple[str, str]] = (), spent: float = 0.0
    ) -> Iterator[Result]:
        """`done` (backend, case id) and `spent` seconds are those of a run being resumed."""
        for plan in self.plans:
            # A refusal is a result only where the user asked for something that cannot run.
            for case in plan.refused if self._search.modes or not plan.modes else ():
                refusal = self._engine.refuse(Job(plan.backend.name, case))
                if refusal and (refusal.backend, refusal.case_id) not in done:
                    yield refusal
        if not any(plan.modes for plan in self.plans):
            return
        pool = self._engine.start()
        jobs = (job for job in self.jobs() if (job.backend, job.case.id) not in done)
        first = list(itertools.islice(jobs, 1))  # Planning and start-up overlap, off the clock.
        pool.wait_until_ready()
        liveness, stopped = self._engine.liveness, False
        started = time.monotonic() - liveness.seconds - spent

        def elapsed() -> float:
            """Finding out which issues are live is part of start-up, whenever it happens."""
            return time.monotonic() - liveness.seconds - started

        def within_budget(job: Job) -> bool:
            seconds = self._search.seconds
            return not stopped and (seconds is None or elapsed() < seconds)

        fed = itertools.takewhile(within_budget, itertools.chain(first, jobs))
        for result in self._engine.run(fed):
            stopped |= self._search.exit_first and (result.failed or result.verdict == "error")
            yield msgspec.structs.replace(result, at=round(elapsed(), 3))

    def _budget(self, plan: Plan) -> int | None:
        if self._search.cases or self._search.seconds:
            return self._search.cases
        return len(plan.covering) + DEFAULT_RANDOM_CASES

    def jobs(self) -> Iterator[Job]:
        streams = [itertools.islice(plan, self._budget(plan)) for plan in self.plans]
        for turn in itertools.zip_longest(*streams):
            for plan, case in zip(self.plans, turn, strict=True):
                if case:
                    yield Job(plan.backend.name, case)


class ImpossibleSearch(UsageError):
    pass
