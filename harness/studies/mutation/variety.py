"""Picks the few cases that a mutant may meet, so that they differ as much as they can."""

import itertools
from functools import cache

from specdiff.cases.features import feature
from specdiff.cases.traits import TRAITS
from specdiff.harness.workers.messages import Job

_SIZES = ("topk", "steps", "page_size", "batch_size", "padding")
# Most mutants fall to any case, so the first ones stay the quickest.
AS_GIVEN = 3


def varied(jobs: list[Job], count: int) -> list[Job]:
    """`count` of the jobs: each has the most pairs of traits that none before it has."""
    chosen, rest = jobs[:AS_GIVEN], jobs[AS_GIVEN:]
    seen = set[tuple[str, str]]().union(*map(_pairs, chosen))
    while rest and len(chosen) < count:
        best = max(rest, key=lambda job: len(_pairs(job) - seen))
        seen |= _pairs(best)
        chosen.append(best)
        rest.remove(best)
    return chosen[:count]


@cache
def _pairs(job: Job) -> frozenset[tuple[str, str]]:
    case = job.case
    marks = [job.backend, case.mode.value, case.algorithm, case.execution, case.state]
    marks += (trait.name for trait in TRAITS if feature(case, trait.name) != trait.off)
    marks += (f"{name}={min(int(feature(case, name)), 3)}" for name in _SIZES)
    return frozenset(itertools.combinations(marks, 2))
