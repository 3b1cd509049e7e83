"""A search that surveys every backend, and then draws cases like those that reach a change."""

import itertools
import random
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial

import msgspec

from specdiff.cases import coverage
from specdiff.cases.case import Case
from specdiff.cases.features import SWITCHES
from specdiff.cases.features.states import STATES
from specdiff.cases.models.histories import IN_EVERY_RUN
from specdiff.cases.models.records import DEFAULT
from specdiff.cases.patches import load_revert, revert_names
from specdiff.cases.ranks import alone_unless_asked
from specdiff.cases.where import Where
from specdiff.harness.environment.model_classes import MODELS
from specdiff.harness.environment.releases import is_older
from specdiff.harness.search.engine import Engine, Trial
from specdiff.harness.search.joint_plan import in_turns
from specdiff.harness.search.plan import EMULATED_MODELS, Models, Plan
from specdiff.harness.studies.changes.families import families_running
from specdiff.harness.studies.changes.lines import ChangedLine
from specdiff.harness.studies.changes.reach import LineReach
from specdiff.harness.workers.messages import Job
from specdiff.reference.modes import Mode
from specdiff.reports.options import Search

DEFAULT_SECONDS = 90.0
# Each family of modes, with its share of the budget before anything is known of it.
SURVEY = {"pass": 0.25, "sampling": 0.02, "history": 0.15}
# Real classes are surveyed for a change of their own code, or for lines that nothing else runs.
MODELS_SHARE = 0.2
STEERED_SHARE = 0.6
# Of the steered cases, those that may be slow to emulate.
LARGE_SHARE = 0.1
# How much more often a backend that enters the changed files is surveyed.
ENTERING_WEIGHT = 20
# Whole files of SGLang's run only in these.
_SERVERS = ("attn_tp=2", "attn_dp=2", "pp=2", "disaggregated=1", "hicache=1", "operations=1")
_CONDITIONS = [
    Where.parse(condition)
    for condition in (
        *(*coverage.PAIRED, *coverage.EXECUTIONS, *coverage.TREES, *coverage.PAGES),
        *("overlap=1", "overlap=0", "rejection=1", "batch_size>1", "steps>2", "seq_len>1000"),
        *(*_SERVERS, *(f"state={state}" for state in STATES)),
        *(f"{name}=1" for name in ("selector", *SWITCHES)),
    )
]


class SteeredSearch:
    def __init__(self, engine: Engine, search: Search, reach: LineReach) -> None:
        self._engine, self._search, self._reach = engine, search, reach
        self._seconds = search.seconds or (None if search.cases else DEFAULT_SECONDS)
        self._random, self._tries = random.Random(search.seed), Counter[ChangedLine]()
        self._seen: set[Job] = set()
        self._stopped = False

    def trials(self) -> Iterator[Trial]:
        engine, search = self._engine, self._search
        pool = engine.start()
        root, files = engine.own.root, {line.file for line in self._reach.lines}
        playable = root and not is_older(root) and Mode.MODEL in (search.modes or Mode)
        own = families_running(files, root) if root and playable else []
        survey = {} if own and all(f"/{MODELS}/" in file for file in files) else SURVEY
        families = {_Family(engine, search, name): share for name, share in survey.items()}
        pool.wait_until_ready()
        for family, share in families.items():
            yield from self._run(family, share)
        unreached = any(
            line.function and line not in self._reach.hits for line in self._reach.lines
        )
        if own or (playable and unreached and not search.backends):
            families[models := _Models(engine, search, own)] = MODELS_SHARE
            yield from self._run(models, MODELS_SHARE)
        weights = {family: share * self._promise(family) for family, share in families.items()}
        for family, weight in reversed(weights.items()):
            share = (1 - sum(families.values())) * weight / sum(weights.values())
            yield from self._run(family, share)

    def _promise(self, family: "_Family") -> float:
        reach = self._reach
        if any(job in family for line in reach.lines for job in reach.leads(line)):
            return 100
        return 10 if any(job in family for job in reach.entering) else 1

    def _run(self, family: "_Family", share: float) -> Iterator[Trial]:
        for trial in self._engine.trials(self._jobs(family, share)):
            self._reach.add(trial)
            self._stopped |= self._search.exit_first and trial.result.failed
            yield trial

    def _jobs(self, family: "_Family", share: float) -> Iterator[Job]:
        liveness, cases = self._engine.liveness, self._search.cases
        started = time.monotonic() - liveness.seconds
        count = round(share * cases * len(self._engine.backends)) if cases else None
        for turn in itertools.islice(itertools.count(), count):
            elapsed = time.monotonic() - liveness.seconds - started
            # However slow the machine, each backend meets each of the family's modes once.
            late = self._seconds and elapsed > share * self._seconds and not family.opening
            if self._stopped or late or not family.plans:
                return
            job = self._next(family, f"steered {len(self._seen)} {turn}")
            if job not in self._seen:
                self._seen.add(job)
                yield msgspec.structs.replace(job, traced=self._reach.files)

    def _next(self, family: "_Family", label: str) -> Job:
        while family.opening:
            first = family.opening.pop(0)
            if first not in family.past or not self._reach.belongs_to_others(first):
                return first
        if self._random.random() < STEERED_SHARE and (job := self._steered(family, label)):
            return job
        entering = {job.backend for job in self._reach.entering if job in family}
        weights = [ENTERING_WEIGHT if name in entering else 1 for name in family.plans]
        (backend,) = self._random.choices(list(family.plans), weights)
        return Job(backend, next(family.streams[backend]))

    def _steered(self, family: "_Family", label: str) -> Job | None:
        """A new case for the changed line that has had the fewest."""
        reach, chance = self._reach, self._random.random
        for line in sorted(reach.lines, key=lambda line: (self._tries[line], chance())):
            if leads := [job for job in reach.leads(line) if job in family]:
                break
        else:
            return None
        self._tries[line] += 1
        lead, *others = self._random.sample(leads, min(len(leads), 8))
        shared = [c for c in _CONDITIONS if all(c.matches(job.case) for job in (lead, *others))]
        # What the leads share may be what the line needs, or may be what hides its bug.
        kept = [condition for condition in shared if chance() < 0.8]
        condition = self._random.choice(_CONDITIONS)
        kept += [condition] if line not in reach.hits else []
        if chance() > LARGE_SHARE:
            kept.append(family.quick[lead.backend])
        if lead.case.has_real_models:
            kept.append(Where.parse(f"model={lead.case.model},draft={lead.case.draft}"))
        where = Where(tuple(clause for condition in kept for clause in condition.clauses))
        case = family.plans[lead.backend].draw(lead.case.mode, where, label)
        return Job(lead.backend, case) if case else None


class _Family:
    """The plans of all backends for one family of modes."""

    def __init__(self, engine: Engine, search: Search, family: str) -> None:
        modes = [m for m in Mode if m.record.family == family and m in (search.modes or Mode)]
        where, self._modes = Where.parse(search.where), modes
        where = alone_unless_asked(where) if engine.lane.real else where
        # The sampler is the same whatever the backend.
        names = engine.backends[:1] if family == "sampling" else engine.backends
        self.plans: dict[str, Plan] = {}
        self.quick: dict[str, Where] = {}
        self.streams: dict[str, Iterator[Case]] = {}
        for backend in map(engine.backend, names):
            limited = not engine.lane.real and family != "sampling"
            quick = Where.parse(backend.quick_if_emulated if limited else "")
            quick = quick.without(where.fields)
            setting = (backend, engine.lane.architecture, modes)
            if (survey := Plan(*setting, where & quick, search.seed)).modes:
                self.plans[backend.name] = Plan(*setting, where, search.seed)
                self.quick[backend.name], self.streams[backend.name] = quick, iter(survey)
        self.opening = [
            Job(name, case)
            for name, plan in self.plans.items()
            for case in itertools.islice(self.streams[name], len(plan.modes))
        ]
        for name, plan in list(self.plans.items())[:1] if family == "history" else ():
            drawn = (plan.draw(Mode.LOOP, Where.parse(server), server) for server in _SERVERS)
            self.opening += [Job(name, case) for case in drawn if case]
        # The cases of past bugs reach rare lines, and show at once that one has come back.
        past = [
            *(Job(name, issue.case) for issue in engine.ledger for name in issue.backends[:1]),
            *(Job(revert.backend, revert.case) for revert in map(load_revert, revert_names())),
        ]
        wanted = (job for job in past if job in self and where.matches(job.case))
        self.past = dict.fromkeys(job for job in wanted if not engine.refuse(job))
        self.opening += self.past

    def __contains__(self, job: Job) -> bool:
        return job.case.mode in self._modes and job.backend in self.plans


class _Models(_Family):
    """Histories on the real classes that a change concerns, or else on a few."""

    def __init__(self, engine: Engine, search: Search, families: list[str]) -> None:
        backend, where = engine.backend(DEFAULT), Where.parse(search.where)
        plan = partial(Plan, backend, engine.lane.architecture, [Mode.MODEL], seed=search.seed)
        models = Models("" if engine.lane.real else EMULATED_MODELS)
        wanted = (Where.parse(one) & where for one in families or IN_EVERY_RUN)
        plans = [own for one in wanted if (own := plan(one, models=models)).modes]
        self._modes, self.past, self.quick = [Mode.MODEL], {}, {DEFAULT: Where.parse(models.where)}
        self.plans = {DEFAULT: plan(where, models=models)} if plans else {}
        self.streams = {DEFAULT: in_turns(own.rest() for own in plans)}
        opening = in_turns(own.opening() for own in plans) if families else ()
        self.opening = [Job(DEFAULT, case) for case in opening]
