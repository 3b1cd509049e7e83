"""A search that keeps the cases which reach something new, and draws more like them."""

import ast
import itertools
import random
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from specdiff.cases.corpus import Corpus, function_name
from specdiff.cases.errors import UsageError
from specdiff.harness.environment.patching.edit import Function, span_of
from specdiff.harness.search.engine import Engine, Trial
from specdiff.harness.studies.changes.reach import numbers_on_disk
from specdiff.harness.studies.changes.surveys import Survey
from specdiff.harness.workers.messages import Job
from specdiff.reports.options import Search

DEFAULT_SECONDS = 600.0
# How often each family of modes is drawn. A history takes as long as a dozen passes.
WEIGHTS = {"pass": 30, "history": 19, "sampling": 1}
NEAR_SHARE = 0.6  # of the new cases, those that are drawn near one of the corpus


class Novelty:
    """The branches and events that have been reached so far."""

    def __init__(self) -> None:
        self.branches: set[tuple[str, int, int]] = set()
        self.events: set[tuple[str, str]] = set()

    def add(self, trial: Trial) -> tuple[set[str], bool]:
        """The functions in which the trial took a new branch, and whether it had a new event."""
        functions = set()
        for file, arcs in trial.outcome.arcs.items():
            if not Path(file).is_file():  # Triton's interpreter compiles text of its own.
                continue
            owners, text = _owners(file), trial.sources.get(file)
            if text:
                on_disk = numbers_on_disk(file, text)
                kept = (arc for arc in arcs if all(n < 0 or n in on_disk for n in arc))
                arcs = [(on_disk.get(start, 0), on_disk.get(end, 0)) for start, end in kept]
            # An arc that enters or leaves a function has a negative number.
            steps = ((max(start, 0), max(end, 0)) for start, end in arcs)
            taken = {(file, start, end) for start, end in steps if (end or start) in owners}
            new = taken - self.branches
            functions |= {function_name(file, owners[end or start]) for _, start, end in new}
            self.branches |= taken
        events = {(trial.result.case.algorithm, name) for name in trial.outcome.events}
        has_new = not events <= self.events
        self.events |= events
        return functions, has_new


@cache
def _owners(file: str) -> dict[int, str]:
    """The innermost function of each line that is in one, as in `Class.method`."""
    owners: dict[int, str] = {}

    def visit(node: ast.AST, names: tuple[str, ...]) -> None:
        if isinstance(node, Function | ast.ClassDef):
            names = (*names, node.name)
        if isinstance(node, Function):
            body = range(node.body[0].lineno, span_of(node).stop)
            owners.update(dict.fromkeys(body, ".".join(names)))
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                visit(child, names)

    visit(ast.parse(Path(file).read_bytes()), ())
    return owners


class Exploration:
    """Plays the corpus again, and then new cases. These depend only on the seed and the corpus."""

    def __init__(self, engine: Engine, search: Search, corpus: Corpus) -> None:
        self._engine, self._search, self._corpus = engine, search, corpus
        surveys = {Survey(engine, search, name): weight for name, weight in WEIGHTS.items()}
        self._surveys = {survey: weight for survey, weight in surveys.items() if survey.plans}
        if not self._surveys:
            raise UsageError("no pass, sampling or history of toys fits; loosen --where or --mode")
        stored = [Job(entry.backend, entry.case) for entry in corpus.entries]
        self._stored = {survey: survey.runnable(stored) for survey in self._surveys}
        self._lane = f"{engine.lane.kernels} {engine.lane.architecture}"
        others = (entry for entry in corpus.entries if entry.lane not in ("", self._lane))
        self._of_other_lanes = {(entry.backend, entry.case) for entry in others}
        self.novelty = Novelty()

    def trials(self) -> Iterator[Trial]:
        self._engine.start().wait_until_ready()
        stored = list(itertools.chain(*self._stored.values()))
        for jobs in (iter(stored), self._within_budget(self.new_jobs())):
            traced = (f"{self._engine.own.root}/sglang/*",)
            for trial in self._engine.trials(replace(job, traced=traced) for job in jobs):
                self._judge(trial)
                yield trial
                if self._search.exit_first and trial.result.failed:
                    return

    def _judge(self, trial: Trial) -> None:
        result = trial.result
        if not ((result.verdict == "pass" or result.confirmed) and trial.outcome.arcs):
            return
        functions, has_new_event = self.novelty.add(trial)
        if (result.backend, result.case) in self._of_other_lanes:
            return
        if functions or has_new_event:
            self._corpus.keep(result.backend, result.case, functions, self._lane)
        else:
            self._corpus.drop(result.backend, result.case)

    def _within_budget(self, jobs: Iterator[Job]) -> Iterator[Job]:
        search, clock = self._search, self._engine.clock
        seconds = search.seconds or (None if search.cases else DEFAULT_SECONDS)
        started = clock()
        for job in itertools.islice(jobs, search.cases):
            if seconds and clock() - started > seconds:
                return
            yield job

    def new_jobs(self) -> Iterator[Job]:
        chance, surveys = random.Random(self._search.seed), self._surveys
        seen = set(itertools.chain(*self._stored.values()))
        for turn in itertools.count():
            (survey,) = chance.choices(list(surveys), list(surveys.values()))
            job = None
            if self._stored[survey] and chance.random() < NEAR_SHARE:
                lead = chance.choice(self._stored[survey])
                near = partial(survey.like, [lead], chance, f"near {turn}")
                job = near(vary=True) or near(vary=False)
            elif survey.opening:
                job = survey.opening.pop(chance.randrange(len(survey.opening)))
            else:
                backend = chance.choice(list(survey.plans))
                job = Job(backend, next(survey.streams[backend]))
            if job and job not in seen:
                seen.add(job)
                yield job
