"""Runs one search, and then each mutant on the passing cases that execute its line."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec

from specdiff.cases.where import Where
from specdiff.harness.search.campaign import Campaign
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.same_outputs import OldOutputs
from specdiff.harness.studies.changes.reach import LineReach
from specdiff.harness.studies.changes.steering import SteeredSearch
from specdiff.harness.studies.culprits import (
    Attempt,
    culprits,
    first_failure,
    first_failure_behind_a_bug,
)
from specdiff.harness.studies.mutation.mutants import Mutant, Placed, all_applied, apart
from specdiff.harness.studies.mutation.variety import Arc, neighbours, varied
from specdiff.harness.workers.messages import Job
from specdiff.harness.workers.tracing import branch_coverage
from specdiff.reports.options import Search
from specdiff.reports.records import FileCoverage, MutantCheck, Result

# A mutant meets the larger cases last. Size, not time, so that every run has the same order.
SMALL_CASE_KEYS = 1500


class Baseline:
    """A traced search of the unmutated code, which shows the cases that run each line."""

    def __init__(
        self, engine: Engine, search: Search, files: list[Path], reach: LineReach | None
    ) -> None:
        """With `reach`, the search is steered to its lines."""
        self._engine, self._files, self._where = engine, files, Where.parse(search.where)
        self._arcs: dict[Path, set[Arc]] = defaultdict(set)
        self._arcs_of: dict[tuple[Path, Job], list[Arc]] = {}
        self._passing: dict[tuple[Path, int], set[Job]] = defaultdict(set)
        self._known: list[Job] = []
        self._entering: dict[Path, set[str]] = defaultdict(set)  # the backends that run each file
        planned = () if reach else Campaign(engine, search).jobs()
        self._order = {job: (_is_large(job), at) for at, job in enumerate(planned)}
        traced = [msgspec.structs.replace(j, traced=tuple(map(str, files))) for j in self._order]
        # A known case is confirmed only once a mutant fails on it.
        self._trials = (
            SteeredSearch(engine, search, reach, require_all=True).trials()
            if reach
            else engine.variant(no_known=True).trials(traced)
        )
        self._old_outputs = OldOutputs()
        self.size = len(traced) or None
        self.unexplained: list[Result] = []

    def results(self) -> Iterator[Result]:
        for result, outcome, _ in self._trials:
            job = Job(result.backend, result.case)
            self._order.setdefault(job, (_is_large(job), len(self._order)))
            if result.failed and result.known_issue:
                result = msgspec.structs.replace(result, verdict="known")
            elif result.failed or result.verdict == "error":
                self.unexplained.append(result)
            if result.verdict == "known" and not job.case.has_real_models:
                self._known.append(job)
            # With the proposed fixes applied, the lines are not those of the file.
            for file, arcs in () if result.confirmed or result.fixed else outcome.arcs.items():
                self._arcs[Path(file)].update(arcs)
                self._arcs_of[Path(file), job] = arcs
                for _, line in arcs if outcome.passed_the_oracles else ():
                    self._passing[Path(file), line].add(job)
                    self._entering[Path(file)].add(job.backend)
            yield result

    def coverage(self) -> list[FileCoverage]:
        return [branch_coverage(file, self._arcs[file]) for file in self._files]

    def cases_for(self, file: Path, mutant: Mutant) -> list[Job]:
        jobs = set().union(*(self._passing[file, line] for line in mutant.lines))
        return sorted(jobs, key=self._order.__getitem__)

    def try_mutant(self, file: Path, source: str, mutant: Mutant, tries: int) -> MutantCheck:
        """A line that fewer than `tries` cases run is also tried on their neighbours."""
        engine, jobs = self._engine, self.cases_for(file, mutant)
        mutated = {str(file): mutant.applied_to(source)}
        chosen = varied(jobs, tries, self._branches(file, mutant, jobs))
        # Each passed without the mutant, so nothing waives it.
        tried, caught = self._first_failure(mutated, chosen)
        if not caught:
            drawn = dict.fromkeys(neighbours(jobs, sorted(self._entering[file]), self._where))
            near = [job for job in drawn if not engine.refuse(job)][: tries - tried]
            while near and not caught:
                count, failure = self._first_failure(mutated, near)
                tried, near = tried + count, near[count:]
                if failure and self._passes_unmutated(Job(failure.backend, failure.case)):
                    caught = failure
        return MutantCheck(
            file=file.name,
            line=mutant.node.lineno,
            function=mutant.function,
            kind=mutant.kind,
            original=mutant.original,
            replacement=mutant.replacement,
            cases=tried,
            caught_by=(caught.oracle or caught.verdict) if caught else None,
            case_id=caught.case_id if caught else None,
        )

    def try_together(
        self, survivors: list[Placed], sources: dict[Path, str]
    ) -> Iterator[tuple[Placed, Result]]:
        """Yields those that fail on a case that runs their line, or on a known one once fixed."""
        applied = partial(all_applied, sources=sources)
        known = sorted(self._known, key=self._order.__getitem__)
        for group in apart(survivors):
            passing = dict.fromkeys(job for placed in group for job in self.cases_for(*placed))
            yield from culprits(group, list(passing), applied, self._first_failure)
            yield from culprits(group, known, applied, self._behind_a_bug)

    def _behind_a_bug(self, sources: dict[str, str], jobs: list[Job]) -> Attempt:
        return first_failure_behind_a_bug(self._engine, sources, jobs)

    def _branches(self, file: Path, mutant: Mutant, jobs: list[Job]) -> dict[Job, set[Arc]]:
        """The way that each job took through the mutant's function."""
        return {
            job: {arc for arc in self._arcs_of[file, job] if arc[1] in mutant.function_lines}
            for job in jobs
        }

    def _first_failure(self, sources: dict[str, str], jobs: list[Job]) -> Attempt:
        real = [job for job in jobs if job.case.has_real_models and sources]
        changes = self._old_outputs.compared(
            real, self._engine.start, lambda: self._engine.start(sources)
        )
        if job := next((job for job in real if changes[job].failed), None):
            return jobs.index(job) + 1, self._engine.judge(job, changes[job])
        return first_failure(self._engine, sources, jobs)

    def _passes_unmutated(self, job: Job) -> bool:
        return not self._first_failure({}, [job])[1]


def _is_large(job: Job) -> bool:
    case = job.case
    keys = sum(r.prefix + case.new_tokens(r) for batch in case.batches for r in batch)
    return keys > SMALL_CASE_KEYS or case.mla or case.is_history
