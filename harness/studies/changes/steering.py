"""A search that surveys every backend, and then draws cases like those that reach a change."""

import itertools
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from specdiff.harness.environment.model_classes import MODELS
from specdiff.harness.environment.releases import is_older
from specdiff.harness.search.engine import Engine, Trial
from specdiff.harness.studies.changes.families import families_running
from specdiff.harness.studies.changes.lines import ChangedLine
from specdiff.harness.studies.changes.reach import LineReach
from specdiff.harness.studies.changes.surveys import ModelSurvey, Survey
from specdiff.harness.workers.messages import Job
from specdiff.reference.modes import Mode
from specdiff.reports.options import Search

DEFAULT_SECONDS = 90.0
# Each family of modes, with its share of the budget before anything is known of it.
SURVEY = {"pass": 0.25, "sampling": 0.02, "history": 0.15}
# Real classes are surveyed for a change of their own code, or for lines that nothing else runs.
MODELS_SHARE = 0.2
# On top of the budget: for the other past bugs' cases, once all has run that must.
RESERVE_SHARE = 0.3
STEERED_SHARE = 0.6
# How much more often a backend that enters the changed files is surveyed.
ENTERING_WEIGHT = 20
MOST_FROM_A_CORPUS = 40  # for each family of modes


class SteeredSearch:
    def __init__(
        self,
        engine: Engine,
        search: Search,
        reach: LineReach,
        first: Sequence[Job] = (),
        *,
        require_all: bool,
    ) -> None:
        """`first` are cases that are known to have run the changed functions."""
        self._first, self._require_all = first, require_all
        self._engine, self._search, self._reach = engine, search, reach
        self._seconds = search.seconds or (None if search.cases else DEFAULT_SECONDS)
        self._random, self._tries = random.Random(search.seed), Counter[ChangedLine]()
        self._seen: set[Job] = set()
        self._stopped = False

    def trials(self) -> Iterator[Trial]:
        engine, search = self._engine, self._search
        pool = engine.start()
        engine.start_the_base()
        root, files = engine.own.root, {line.file for line in self._reach.lines}
        playable = root and not is_older(root) and Mode.MODEL in (search.modes or Mode)
        own = families_running(files, root) if root and playable else []
        survey = {} if own and all(f"/{MODELS}/" in file for file in files) else SURVEY
        families = {Survey(engine, search, name): share for name, share in survey.items()}
        for family in families:
            family.opening[:0] = family.runnable(self._first)[:MOST_FROM_A_CORPUS]
        pool.wait_until_ready()
        for family, share in families.items():
            yield from self._run(family, share)
        yield from self._trials(self._in_reserve(families))
        if own or (playable and self._has_unreached and not search.backends):
            families[models := ModelSurvey(engine, search, own)] = MODELS_SHARE
            yield from self._run(models, MODELS_SHARE)
        weights = {family: share * self._promise(family) for family, share in families.items()}
        for family, weight in reversed(weights.items()):
            share = (1 - sum(families.values())) * weight / sum(weights.values())
            yield from self._run(family, share)

    @property
    def _has_unreached(self) -> bool:
        return any(line.function and line not in self._reach.hits for line in self._reach.lines)

    def _in_reserve(self, families: Iterable[Survey]) -> Iterator[Job]:
        """The other past bugs' cases, for as long as a changed line has not run."""
        clock = self._engine.clock
        started = clock()
        for job in (job for family in families for job in family.reserve):
            late = self._seconds and clock() - started > RESERVE_SHARE * self._seconds
            if self._stopped or not self._has_unreached:
                return
            if late and not (self._require_all or self._reach.untested()):
                return
            if not self._reach.belongs_to_others(job):
                yield msgspec.structs.replace(job, traced=self._reach.files)

    def _promise(self, family: Survey) -> float:
        reach = self._reach
        if any(job in family for line in reach.lines for job in reach.leads(line)):
            return 100
        return 10 if any(job in family for job in reach.entering) else 1

    def _run(self, family: Survey, share: float) -> Iterator[Trial]:
        return self._trials(self._jobs(family, share))

    def _trials(self, jobs: Iterator[Job]) -> Iterator[Trial]:
        for trial in self._engine.trials(jobs):
            self._reach.add(trial)
            self._stopped |= self._search.exit_first and trial.result.failed
            yield trial

    def _jobs(self, family: Survey, share: float) -> Iterator[Job]:
        clock, cases = self._engine.clock, self._search.cases
        started = clock()
        count = round(share * cases * len(self._engine.backends)) if cases else None
        for turn in itertools.islice(itertools.count(), count):
            elapsed = clock() - started
            # However slow the machine, each backend meets each of the family's modes once.
            late = self._seconds and elapsed > share * self._seconds and not family.opening
            if self._stopped or late or not family.plans:
                return
            job = self._next(family, f"steered {len(self._seen)} {turn}")
            if job not in self._seen:
                self._seen.add(job)
                yield msgspec.structs.replace(job, traced=self._reach.files)

    def _next(self, family: Survey, label: str) -> Job:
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

    def _steered(self, family: Survey, label: str) -> Job | None:
        """A new case for the changed line that has had the fewest."""
        reach, chance = self._reach, self._random.random
        for line in sorted(reach.lines, key=lambda line: (self._tries[line], chance())):
            if leads := [job for job in reach.leads(line) if job in family]:
                break
        else:
            return None
        self._tries[line] += 1
        few = self._random.sample(leads, min(len(leads), 8))
        return family.like(few, self._random, label, vary=line not in reach.hits)
