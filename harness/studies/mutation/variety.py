"""Picks the few cases that a mutant may meet, so that they differ as much as they can."""

import itertools
from collections.abc import Iterator, Mapping
from functools import cache

from specdiff.cases.choices import SeededChooser
from specdiff.cases.families import problem
from specdiff.cases.features import SWITCHES, feature, features_on
from specdiff.cases.where import Where
from specdiff.harness.workers.messages import Job

Arc = tuple[int, int]  # from one line to the next

_SIZES = ("topk", "steps", "page_size", "batch_size", "padding")
# Most mutants fall to any case, so the first ones stay the quickest.
AS_GIVEN = 3
NEIGHBOURS = 400  # that are drawn; most may be refused


def varied(jobs: list[Job], count: int, branches: Mapping[Job, set[Arc]]) -> list[Job]:
    """`count` of the jobs: each adds the most `branches`, and then the most pairs of features."""
    chosen, rest = jobs[:AS_GIVEN], jobs[AS_GIVEN:]
    taken = set[Arc]().union(*(branches[job] for job in chosen))
    seen = set[tuple[str, str]]().union(*map(_pairs, chosen))
    while rest and len(chosen) < count:
        best = max(rest, key=lambda job: (len(branches[job] - taken), len(_pairs(job) - seen)))
        taken |= branches[best]
        seen |= _pairs(best)
        chosen.append(best)
        rest.remove(best)
    return chosen[:count]


def neighbours(jobs: list[Job], backends: list[str], where: Where) -> Iterator[Job]:
    """Cases that likely run the same line: on any backend, with a new seed and more switches."""
    for number, job in zip(range(NEIGHBOURS), itertools.cycle(jobs), strict=False):
        chooser = SeededChooser(job.case.id, number)
        fitting = (name for name, switch in SWITCHES.items() if switch.fits(job.case))
        switches = {*job.case.switches, *(name for name in fitting if chooser.chance(25))}
        case = job.case.replace(seed=chooser.integer(0, 9999), switches=tuple(sorted(switches)))
        if where.matches(case) and not problem(case):
            yield Job(chooser.pick(backends), case)


@cache
def _pairs(job: Job) -> frozenset[tuple[str, str]]:
    case = job.case
    marks = [job.backend, case.mode.value, case.algorithm, case.execution, case.state]
    marks += (one.name for one in features_on(case))
    marks += ("grows" for batch in case.earlier if len(batch) < len(case.requests))
    marks += (f"{name}={min(int(feature(case, name)), 3)}" for name in _SIZES)
    return frozenset(itertools.combinations(marks, 2))
