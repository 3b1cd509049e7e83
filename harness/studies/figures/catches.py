"""Which reverts the cases of a stored run would have caught."""

from collections.abc import Iterable, Iterator
from functools import partial

from specdiff.cases.errors import UsageError
from specdiff.cases.patches import Patch
from specdiff.harness.environment.patching.reverts import revert_patches
from specdiff.harness.environment.patching.sources import patched_sources
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.culprits import (
    Attempt,
    Sources,
    culprits,
    first_failure,
    first_failure_behind_a_bug,
)
from specdiff.harness.workers.messages import Job
from specdiff.reports.records import NO_OCCASION, Result


def catches(
    engine: Engine, reverts: Iterable[str], results: Iterable[Result]
) -> Iterator[tuple[str, Result]]:
    """Each revert that is caught, with the failure. The cases run again, on this engine."""
    patches: dict[str, list[Patch]] = {
        name: revert_patches(name, engine.sglang, keep_guards=False)[1] for name in reverts
    }
    on_toys = [result for result in results if not result.case.has_real_models]
    passing = [r for r in on_toys if r.verdict == "pass" or r.cause == NO_OCCASION]
    known = [r for r in on_toys if r.verdict == "known"]

    def applied(names: list[str]) -> Sources:
        return patched_sources((p for name in names for p in patches[name]), engine.own.root)

    def fit_together(names: list[str]) -> bool:
        try:
            return bool(applied(names))
        except UsageError:
            return False

    groups: list[list[str]] = []
    for name in patches:
        if group := next((group for group in groups if fit_together([*group, name])), None):
            group.append(name)
        else:
            groups.append([name])
    for group in groups:
        for stored, run in ((passing, _new_failure), (known, first_failure_behind_a_bug)):
            jobs = list(dict.fromkeys(Job(result.backend, result.case) for result in stored))
            yield from culprits(group, jobs, applied, partial(run, engine))


def _new_failure(engine: Engine, sources: Sources, jobs: list[Job]) -> Attempt:
    """A case that another version of specdiff passed may fail here without any revert."""
    count, failure = first_failure(engine, sources, jobs)
    is_old = failure and first_failure(engine, {}, [jobs[count - 1]])[1]
    return count, None if is_old else failure
