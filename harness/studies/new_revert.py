"""`specdiff reverts --add`: finds the smallest case that fails once a fix is undone."""

import itertools
import time
from collections.abc import Sequence

from msgspec.structs import replace

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.ci.changes import affected_by
from specdiff.harness.search.campaign import Campaign
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.shrink import findings
from specdiff.reference.modes import Mode
from specdiff.reports.options import Search
from specdiff.reports.records import Result

SEARCH_SECONDS = 180.0


def aimed(search: Search, paths: Sequence[str]) -> Search:
    """Fills in what the user left open, by the paths of the fix's files."""
    affected = affected_by(paths)
    of_passes = "attention" in affected.groups or "spec/sparse" in affected.groups
    named = [name for name in ALGORITHMS if all(name in path for path in paths)]
    where = ""
    if affected.groups and all("linear" in p or "mamba" in p or "/fla/" in p for p in paths):
        where, of_passes = "state!=none", True
    elif named and not of_passes and named[-1] != "eagle":  # The others share EAGLE's files.
        where = f"algorithm={named[-1]}"
    return replace(
        search,
        backends=search.backends or affected.backends or (() if search.where else ("fa3",)),
        modes=search.modes or (() if of_passes or search.where else (Mode.LOOP,)),
        where=search.where or where,
        seconds=search.seconds or SEARCH_SECONDS,
        exit_first=True,
    )


def smallest_case(reverted: Engine, search: Search) -> Result | None:
    """A failure that needs no proposed fix to show, and whose case passes without the revert."""
    present = reverted.variant(patches=())

    def is_the_reverts(result: Result) -> bool:
        plain = result.failed and not result.fixed
        return plain and present.check(result.backend, result.case).verdict == "pass"

    left = search.seconds or SEARCH_SECONDS
    for seed in itertools.count(search.seed):
        started = time.monotonic()
        results = list(Campaign(reverted, replace(search, seed=seed, seconds=left)).results())
        if found := next(filter(is_the_reverts, results), None):
            smallest = next(findings(reverted, [found])).smallest
            return smallest if is_the_reverts(smallest) else found
        if (left := left - (time.monotonic() - started)) <= 0 or not any(r.failed for r in results):
            break
    return None
