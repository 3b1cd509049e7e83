"""Keeps most histories out of the regions in which a known bug makes most of them fail."""

from collections.abc import Iterable, Iterator
from functools import cache

from specdiff.cases.case import Case
from specdiff.cases.choices import SeededChooser
from specdiff.cases.known import KnownIssue, load_known_issues
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE

# Such a history is played again with the fixes, where it can still show another bug.
KEPT_PERCENT = 25
MOST_PUT_OFF = 3  # The conditions may allow nothing else.


def unspoiled_first(draws: Iterable[Case], backend: str) -> Iterator[Case]:
    """The same draws, with some of those in a spoiled region moved to the end."""
    put_off: list[Case] = []
    for case in draws:
        kept = len(put_off) == MOST_PUT_OFF or SeededChooser(case.seed).chance(KEPT_PERCENT)
        if not kept and is_spoiled(case, backend):
            put_off.append(case)
        else:
            yield case
    yield from put_off


def is_spoiled(case: Case, backend: str) -> bool:
    return any(issue.covers(backend, case) for issue in _spoiling())


@cache
def _spoiling() -> list[KnownIssue]:
    """Those of specdiff's own ledger and release, so that every tree gets the same cases."""
    return [i for i in load_known_issues() if i.spoils_region and i.is_in_release(DEFAULT_RELEASE)]
