"""Runs the plans of several backends side by side, within a budget."""

import itertools
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from textwrap import shorten

import msgspec

from specdiff.cases.case import Case, Request
from specdiff.cases.errors import UsageError
from specdiff.cases.families import default_modes
from specdiff.cases.features.ranks import OF_RANKS
from specdiff.cases.generate import why_short_of_the_limit
from specdiff.cases.models.histories import IN_EVERY_RUN
from specdiff.cases.models.records import DEFAULT
from specdiff.cases.ranks import ONLY_EMULATED, on_one_gpu
from specdiff.cases.serving.parts import Part
from specdiff.cases.where import Where
from specdiff.ci.registry import read_shard
from specdiff.harness.backends.compiled import HELPERS, Kernel
from specdiff.harness.backends.record import Backend
from specdiff.harness.environment.releases import is_older
from specdiff.harness.search.backlog import Backlog
from specdiff.harness.search.compiler import Compiler
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.feature_tally import FeatureTally
from specdiff.harness.search.joint_plan import JointPlan
from specdiff.harness.search.part_tally import PartTally
from specdiff.harness.search.plan import (
    ALL_HISTORIES,
    ANY_MODELS,
    EMULATED_MODELS,
    Histories,
    Models,
    Plan,
)
from specdiff.harness.search.shares import Shares
from specdiff.harness.workers.messages import Job
from specdiff.reference.modes import SINGLE_FORWARD_MODES, Mode
from specdiff.reports.options import Search
from specdiff.reports.records import NO_OCCASION, Result

DEFAULT_RANDOM_CASES = 50
MOST_EXTRA_CASES = 5
_PLAINEST = Case(Mode.DECODE, (Request(1),))


class Campaign:
    def __init__(self, engine: Engine, search: Search) -> None:
        self._engine, self._search = engine, search
        where = Where.parse(search.where)
        self._frugal = search.plan == "frugal" or (engine.lane.real and not search.plan)
        self._unplanned = list(search.untested)
        joint = self._of_parts()
        self.plans: Sequence[Plan | JointPlan] = joint or [
            *self._of_backends(where),
            *self._of_real_models(where),
        ]
        self._unplanned += [gap for plan in joint for gap in plan.unplanned]
        if not search.backends:
            self._unplanned += [f"{name}: its kernels are missing" for name in engine.not_installed]
        engine.liveness.also_on([DEFAULT] if Mode.MODEL in search.modes else ())
        self._features = FeatureTally()
        self.parts = PartTally([cell for plan in joint for cell in plan.planned])
        self._backends = {plan.backend.name: plan.backend for plan in self.plans}
        self.compiler: Compiler | None = None
        self.seconds_compiling = 0.0
        self.why_short_of_the_limit = why_short_of_the_limit(where)
        asked_for = search.where or search.modes or not joint
        if asked_for and not any(plan.modes or plan.refused for plan in self.plans):
            among = f" in {', '.join(search.modes)}" if search.modes else ""
            rule = "".join(f" ({r})" for r, _ in self.plans[0].obstacles.most_common(1) if r)
            raise ImpossibleSearch(
                f"no case that a server can reach{among} was found to meet '{where}'{rule};"
                " loosen --where or --mode"
            )

    @property
    def step(self) -> str:
        """What the search is waiting for, if anything."""
        if pending := self.compiler and self.compiler.pending:
            return f"compiling {len(pending)} kernels ({shorten(str(pending[0]), 50)})"
        return self._engine.step

    def _plan(
        self,
        backend: Backend,
        modes: Iterable[Mode],
        where: Where,
        histories: Histories = ALL_HISTORIES,
        models: Models = ANY_MODELS,
    ) -> Plan:
        models = models if self._engine.lane.real else models._replace(where=EMULATED_MODELS)
        where = on_one_gpu(where) if self._engine.lane.real else where
        setting = (backend, self._engine.lane.architecture, list(modes), where, self._search.seed)
        return Plan(*setting, frugal=self._frugal, histories=histories, models=models)

    def _of_real_models(self, where: Where) -> list[Plan]:
        """Unless backends are named, real models take their own. A plain run has a few."""
        search, root = self._search, self._engine.own.root
        if search.backends or not root:
            return []
        if Mode.MODEL in search.modes:
            self._engine.liveness.also_on(self._engine.backend(DEFAULT).part_names)
            return [self._plan(self._engine.backend(DEFAULT), [Mode.MODEL], where)]
        if search.modes or search.where or search.cases or is_older(root):
            return []
        few = Models(cells=IN_EVERY_RUN)
        return [self._plan(self._engine.backend(DEFAULT), [Mode.MODEL], where, models=few)]

    def _of_backends(self, where: Where) -> list[Plan]:
        search = self._search
        modes = [
            m for m in search.modes or default_modes(where) if search.backends or m != Mode.MODEL
        ]
        backends = list(map(self._engine.backend, search.backends or self._engine.backends))
        fa3 = [self._plan(backend, modes, where) for backend in backends if backend.name == "fa3"]
        # FA3's cases stand for all, where it is the recurrent layers that are asked for.
        of_states = not (search.backends or where.allows("state", "none"))
        if fa3 and (len(backends) == 1 or (of_states and fa3[0].modes)):
            return fa3
        if search.modes or Mode.EXTEND not in modes or not (fa3 and Mode.LOOP in fa3[0].modes):
            return [self._plan(backend, modes, where) for backend in backends]
        # Histories are slow and mostly test the workers, so by default the backends share them.
        plans = []
        for turn, backend in enumerate(backends, search.seed):
            pairs = slice(turn % len(backends), None, len(backends))
            plans.append(self._plan(backend, modes, where, Histories(backend.name == "fa3", pairs)))
        return plans

    def _of_parts(self) -> list[JointPlan]:
        plans: dict[str, list[tuple[Part, Plan]]] = {}
        for part in self._search.parts:
            where = Where.parse(part.where)
            if self._engine.lane.real and where.excludes_zero & OF_RANKS:
                where = where.without(OF_RANKS)
                self._unplanned.append(f"{part.name}: {ONLY_EMULATED}")
            for name in [part.backend] if part.backend else self._engine.backends:
                plan = self._plan(
                    self._engine.backend(name),
                    part.modes or default_modes(where),
                    where,
                    models=Models(configs=(part.model_config, part.draft_config)),
                )
                plans.setdefault(name, []).append((part, plan))
        return [JointPlan(own, self._engine.lane.architecture) for own in plans.values()]

    def count(self, result: Result) -> None:
        self.parts.add(result)
        self._features.add(result)

    def untested(self, *, ran: bool = False) -> list[str]:
        """What no case stands for; once the search `ran`, also what got no judged case."""
        if not ran:
            return self._unplanned
        whole = not (self._search.cases or self._search.share)
        gaps = [*self.parts.gaps(all_asked_for=whole), *self._features.gaps(self._covering_jobs())]
        return [*self._unplanned, *gaps]

    def unmet_names(self) -> list[str]:
        """The backends and modes that the search names, and that no judged case had."""
        backends, modes = self._search.backends, self._search.modes
        if self._search.share:  # Another shard may have them.
            backends = tuple(plan.backend.name for plan in self.plans if not plan.modes)
            backends = tuple(name for name in backends if name in self._search.backends)
            modes = tuple(m for m in modes if not any(m in plan.modes for plan in self.plans))
        return list(self._features.unmet(() if self._search.parts else backends, modes))

    def _covering_jobs(self) -> Iterator[Job]:
        if self._search.share:
            return (job for job, opening in self._openings() if opening)
        count = self._search.cases
        firsts = (
            (p, itertools.islice(p.opening(), count) if count or p.is_drawn else p.examples())
            for p in self.plans
        )
        return (Job(plan.backend.name, case) for plan, cases in firsts for case in cases)

    @property
    def is_drawn(self) -> bool:
        return all(plan.is_drawn for plan in self.plans)

    @property
    def size(self) -> int | None:
        """The number of cases, unless only time limits it."""
        if self._search.seconds and not self._search.cases:
            return None
        if self._search.cases and not self._search.share:
            return self._search.cases * sum(bool(plan.modes) for plan in self.plans)
        return sum(1 for _ in self.jobs())

    @property
    def unsupported(self) -> dict[str, list[str]]:
        """The modes that each backend refuses outright."""
        return {p.backend.name: [case.mode.value for case in p.refused] for p in self.plans}

    @cached_property
    def asked(self) -> dict[str, list[str]]:
        """The modes that each backend must be tested in. `--cases N` asks only for those N."""
        if self._search.share:
            planned = self._planned() if self.size is not None else self._openings()
            own = {(job.backend, job.case.mode) for job, _ in planned}
            return {
                name: [mode.value for mode in plan.modes if (name, mode) in own]
                for name, plan in zip(self._backends, self.plans, strict=True)
            }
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
        """Runs the search. A resumed run gives its `done` (backend, case id) and `spent` time."""
        for plan in self.plans if read_shard(self._search.share)[0] == 1 else ():
            # A refusal is a result only where the user asked for something that cannot run.
            for case in plan.refused if self._search.modes or not plan.modes else ():
                refusal = self._engine.refuse(Job(plan.backend.name, case))
                if refusal and (refusal.backend, refusal.case_id) not in done:
                    yield refusal
        if not any(plan.modes for plan in self.plans):
            return
        engine, pool = self._engine, self._engine.start()
        self.compiler = engine.compiler()
        jobs = (p for p in self._planned() if (p[0].backend, p[0].case.id) not in done)
        backlog = Backlog(jobs, self._kernels_of, self.compiler, holding=bool(self._search.seconds))
        try:
            self._prepare_to_shrink()
            pool.wait_until_ready(meanwhile=backlog.plan_one)
            yield from self._run(backlog, spent)
        finally:
            self.seconds_compiling = backlog.seconds_compiling
            if self.compiler:
                self.compiler.close()

    def _run(self, backlog: Backlog, spent: float) -> Iterator[Result]:
        engine, seconds, stopped = self._engine, self._search.seconds, False
        started = time.monotonic() - engine.liveness.seconds - spent

        def elapsed() -> float:
            """The search's time. It leaves out checking the ledger and, if limited, compiling."""
            backlog.note_compiling(engine.seconds_compiling)
            aside = engine.liveness.seconds + (backlog.seconds_compiling if seconds else 0)
            return time.monotonic() - aside - started

        jobs = backlog.until(lambda: seconds is not None and elapsed() >= seconds)
        results = engine.run(itertools.takewhile(lambda job: not stopped, jobs))
        counted = self._search.cases and not self._search.share
        for result in self._made_up_for(results) if counted else results:
            stopped |= self._search.exit_first and (result.failed or result.verdict == "error")
            yield msgspec.structs.replace(result, at=round(elapsed(), 3))
            # There, reviewing the other failures may take minutes.
            if stopped and (engine.lane.real or (engine.has_base and result.failed)):
                return

    def _made_up_for(self, results: Iterable[Result]) -> Iterator[Result]:
        """Adds cases for each mode in which no case had an occasion for all of its features."""
        idle: dict[tuple[str, str], bool] = {}
        for result in results:
            cell = result.backend, result.mode
            idle[cell] = idle.get(cell, True) and result.cause == NO_OCCASION
            yield result
        for plan, mode in ((p, m) for p in self.plans for m in p.modes):
            for number in range(MOST_EXTRA_CASES) if idle.get((plan.backend.name, mode)) else ():
                if case := plan.draw(mode, Where(), f"extra {number}"):
                    yield (extra := self._engine.check(plan.backend.name, case))
                    if extra.cause != NO_OCCASION:
                        break

    def _prepare_to_shrink(self) -> None:
        """Where a patch makes a failure likely, loads what shrinking it on a GPU will need."""
        if self.compiler and self._engine.sources and self._search.exit_first:
            self._engine.emulated.start()
            for job in (Job(name, _PLAINEST) for name in self._backends):
                helpers = frozenset(k for k in self._kernels_of(job) if k.kind in HELPERS)
                self.compiler.is_ready(job, helpers)

    def _kernels_of(self, job: Job) -> frozenset[Kernel]:
        backend = self._backends[job.backend]
        return backend.kernels_to_compile(job.case, self._engine.lane.architecture)

    def opening_of(self, plan: Plan | JointPlan) -> list[Case]:
        """This shard's part of a plan's covering cases."""
        if not self._search.share:
            return plan.covering
        name = plan.backend.name
        return [job.case for job, opening in self._openings() if opening and job.backend == name]

    def jobs(self) -> Iterator[Job]:
        return (job for job, _ in self._planned())

    def _planned(self) -> Iterator[tuple[Job, bool]]:
        """This shard's jobs, the backends taking turns. A flag marks the covering cases."""
        return self._own_share(map(self._stream, self.plans))

    def _openings(self) -> Iterator[tuple[Job, bool]]:
        longest = max(len(plan.covering) for plan in self.plans)
        return self._own_share(itertools.islice(self._stream(p), longest) for p in self.plans)

    def _stream(self, plan: Plan | JointPlan) -> Iterator[tuple[Job, bool]]:
        search, name = self._search, plan.backend.name
        count = None if search.cases or search.seconds else DEFAULT_RANDOM_CASES
        opening = ((Job(name, case), True) for case in plan.opening())
        rest = ((Job(name, case), False) for case in itertools.islice(plan.rest(), count))
        return itertools.islice(itertools.chain(opening, rest), search.cases)

    def _own_share(
        self, streams: Iterable[Iterator[tuple[Job, bool]]]
    ) -> Iterator[tuple[Job, bool]]:
        index, count = read_shard(self._search.share)
        shares = Shares(count)
        for planned in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*streams))):
            job = planned[0]
            by_kernel = count > 1 and self._frugal and job.case.mode in SINGLE_FORWARD_MODES
            if count == 1 or shares.of(job, self._kernels_of(job) if by_kernel else ()) == index:
                yield planned


class ImpossibleSearch(UsageError):
    pass
