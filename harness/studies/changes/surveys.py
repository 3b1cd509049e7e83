"""Where a steered search gets its cases: a broad sample, and cases like those that it names."""

import itertools
import random
from collections.abc import Iterable, Iterator
from functools import partial

from specdiff.cases import coverage
from specdiff.cases.case import Case
from specdiff.cases.families import default_modes
from specdiff.cases.features import SWITCHES
from specdiff.cases.features.states import STATES
from specdiff.cases.models.histories import IN_EVERY_RUN
from specdiff.cases.models.records import DEFAULT
from specdiff.cases.patches import load_revert, revert_names
from specdiff.cases.ranks import on_one_gpu
from specdiff.cases.where import Where
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.plan import EMULATED_MODELS, Models, Plan, in_turns
from specdiff.harness.workers.messages import Job
from specdiff.reference.modes import Mode
from specdiff.reports.options import Search

# Of the steered cases, those that may be slow to emulate.
LARGE_SHARE = 0.1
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
_OF_PASSES = [condition for condition in _CONDITIONS if default_modes(condition) != (Mode.LOOP,)]


def _past_bugs(engine: Engine) -> Iterator[tuple[Job, bool]]:
    """Each one's case, and whether its fix lies in a changed file."""
    for issue in engine.ledger:
        yield Job(issue.backends[0], issue.case), engine.hints.suggest_a_fix_of(issue)
    for revert in map(load_revert, revert_names()):
        patches = (patch for variant in revert.variants for patch in variant.patches)
        yield Job(revert.backend, revert.case), engine.hints.lie_in_a_changed_file(patches)


class Survey:
    """The plans of all backends for one family of modes."""

    def __init__(self, engine: Engine, search: Search, family: str) -> None:
        modes = [m for m in Mode if m.record.family == family and m in (search.modes or Mode)]
        where, self._modes = Where.parse(search.where), modes
        where = on_one_gpu(where) if engine.lane.real else where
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
            plan_of = partial(Plan, *setting, seed=search.seed, frugal=engine.lane.real)
            if (survey := plan_of(where & quick)).modes:
                self.plans[backend.name] = plan_of(where)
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
        self._engine, self._where = engine, where
        past = list(_past_bugs(engine))
        near = {job for job, is_near in past if is_near}
        self.past = dict.fromkeys(self.runnable(job for job, _ in past))
        self.opening += [job for job in self.past if job in near]
        self.reserve = [job for job in self.past if job not in near]

    def __contains__(self, job: Job) -> bool:
        return job.case.mode in self._modes and job.backend in self.plans

    def like(
        self, leads: list[Job], chance: random.Random, label: str, *, vary: bool
    ) -> Job | None:
        """A new case with most of what the leads share. With `vary`, it has one more feature."""
        lead = leads[0]
        shared = [c for c in _CONDITIONS if all(c.matches(job.case) for job in leads)]
        # What the leads share may be what a line needs, or may be what hides its bug.
        kept = [condition for condition in shared if chance.random() < 0.8]
        condition = chance.choice(_CONDITIONS if lead.case.is_history else _OF_PASSES)
        kept += [condition] if vary else []
        if chance.random() > LARGE_SHARE:
            kept.append(self.quick[lead.backend])
        if lead.case.has_real_models:
            kept.append(Where.parse(f"model={lead.case.model},draft={lead.case.draft}"))
        where = Where(tuple(clause for condition in kept for clause in condition.clauses))
        case = self.plans[lead.backend].draw(lead.case.mode, where, label, frugal=True)
        return Job(lead.backend, case) if case else None

    def runnable(self, jobs: Iterable[Job]) -> list[Job]:
        """Those of the jobs that are of this family, meet the conditions and can run here."""
        wanted = (job for job in jobs if job in self and self._where.matches(job.case))
        return [job for job in wanted if not self._engine.refuse(job)]


class ModelSurvey(Survey):
    """Histories on the real classes that a change concerns, or else on a few."""

    def __init__(self, engine: Engine, search: Search, families: list[str]) -> None:
        backend, where = engine.backend(DEFAULT), Where.parse(search.where)
        plan = partial(Plan, backend, engine.lane.architecture, [Mode.MODEL], seed=search.seed)
        models = Models("" if engine.lane.real else EMULATED_MODELS)
        wanted = (Where.parse(one) & where for one in families or IN_EVERY_RUN)
        plans = [own for one in wanted if (own := plan(one, models=models)).modes]
        self._modes, self.past, self.quick = [Mode.MODEL], {}, {DEFAULT: Where.parse(models.where)}
        self._engine, self._where, self.reserve = engine, where, []
        self.plans = {DEFAULT: plan(where, models=models)} if plans else {}
        self.streams = {DEFAULT: in_turns(own.rest() for own in plans)}
        opening = in_turns(own.opening() for own in plans) if families else ()
        self.opening = [Job(DEFAULT, case) for case in opening]
