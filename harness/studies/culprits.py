"""Finds which of many changes each make a case fail. They share runs, since few fail on any one."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from specdiff.harness.environment.patching.fixes import apply_fixes
from specdiff.harness.search.engine import Engine
from specdiff.harness.workers.messages import Job
from specdiff.reports.records import Result

Change = TypeVar("Change")
Sources = dict[str, str]  # the changed text of some files, by path
Attempt = tuple[int, Result | None]  # how many jobs were run, and the last if it did not pass
Runner = Callable[[Sources, list[Job]], Attempt]


def culprits(
    group: list[Change], jobs: list[Job], applied: Callable[[list[Change]], Sources], run: Runner
) -> Iterator[tuple[Change, Result]]:
    """Takes each change out of the group once a job has failed with it alone."""

    def failing_alone(changes: list[Change], job: Job) -> Iterator[tuple[Change, Result]]:
        for half in filter(None, (changes[::2], changes[1::2])):
            if failure := run(applied(half), [job])[1]:
                yield from failing_alone(half, job) if half[1:] else [(half[0], failure)]

    jobs = list(jobs)
    while jobs and group:
        count, failure = run(applied(group), jobs)
        job = jobs[count - 1]
        # Real classes' outputs are compared first, so the jobs before it may not have run.
        del jobs[count - 1 if failure and job.case.has_real_models else 0 : count]
        for change, result in failing_alone(group[:], job) if failure else ():
            group.remove(change)
            yield change, result


def first_failure(engine: Engine, sources: Sources, jobs: list[Job]) -> Attempt:
    """Nothing is waived."""
    for count, (job, outcome) in enumerate(engine.start(sources).run_in_order(jobs), 1):
        if not outcome.passed_the_oracles:
            return count, engine.judge(job, outcome)
    return len(jobs), None


def first_failure_behind_a_bug(engine: Engine, sources: Sources, jobs: list[Job]) -> Attempt:
    """With the proposed fixes. A change may keep one from applying, which is no failure."""
    issues, root = engine.liveness.possible, engine.own.root
    fixed = apply_fixes(issues, root, engine.sources | sources)
    count, failure = first_failure(engine, fixed.sources, jobs)
    if failure:
        same = apply_fixes([i for i in issues if i.id not in fixed.unfixed], root, engine.sources)
        if first_failure(engine, same.sources, [jobs[count - 1]])[1]:
            return count, None
    return count, failure
