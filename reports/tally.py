"""Counts a run's results, and finds what it was asked for and did not test."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from specdiff.reports.records import Row

NOT_TESTED = "not tested"
JUDGED = ("pass", "fail", "crash")


class Kind(NamedTuple):
    backend: str
    mode: str
    verdict: str
    known_issue: str | None
    confirmed: bool

    @staticmethod
    def of(row: Row) -> "Kind":
        return Kind(row.backend, row.mode, row.verdict, row.known_issue, row.confirmed)

    @property
    def tested(self) -> bool:
        """Whether the oracles judged the case. An unconfirmed known issue checks nothing."""
        return self.verdict in (*JUDGED, "inherited") or self.confirmed


class Gap(NamedTuple):
    backend: str
    mode: str
    reason: str

    def __str__(self) -> str:
        return f"{self.backend} {self.mode}: {self.reason}"


class Tally:
    def __init__(self, results: Iterable[Row] = ()) -> None:
        self.kinds: Counter[Kind] = Counter()
        for result in results:
            self.add(result)

    def add(self, result: Row) -> None:
        self.kinds[Kind.of(result)] += 1

    @property
    def verdicts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for kind, count in self.kinds.items():
            counts[kind.verdict] += count
        return counts

    def known(self, *, confirmed: bool | None = None) -> Counter[str]:
        """The number of known cases of each issue."""
        counts: Counter[str] = Counter()
        for kind, count in self.kinds.items():
            if kind.verdict == "known" and confirmed in (None, kind.confirmed):
                counts[str(kind.known_issue)] += count
        return counts

    def gaps(self, asked: Mapping[str, Collection[str]]) -> list[Gap]:
        """Each supported backend and mode, asked for or tried, that is not wholly tested."""
        cells: dict[tuple[str, str], Counter[Kind]] = {
            (backend, mode): Counter() for backend, modes in asked.items() for mode in modes
        }
        for kind, count in self.kinds.items():
            cells.setdefault((kind.backend, kind.mode), Counter())[kind] = count
        return [
            Gap(backend, mode, why)
            for (backend, mode), kinds in cells.items()
            if (why := _why_untested(kinds, asked=mode in asked.get(backend, ())))
        ]

    def __str__(self) -> str:
        confirmed = self.known(confirmed=True).total()
        return ", ".join(counted(self.verdicts.most_common(), confirmed)) or "no cases"


def counted(verdicts: Iterable[tuple[str, int]], confirmed: int) -> list[str]:
    proved = f" ({confirmed:,} confirmed)"
    return [f"{n:,} {verdict}{proved if verdict == 'known' else ''}" for verdict, n in verdicts]


def _why_untested(kinds: Counter[Kind], *, asked: bool) -> str | None:
    verdicts = {kind.verdict for kind in kinds}
    known = Counter[bool]()
    for kind in (kind for kind in kinds if kind.verdict == "known"):
        known[kind.confirmed] += kinds[kind]
    if known[False]:  # Each may hide a fault that no other case would show.
        return f"{known.total()} known, {known[True] or 'none'} confirmed"
    if any(kind.tested for kind in kinds):
        return None
    if verdicts == {"unsupported"}:  # What a backend refuses is never asked for.
        return "specdiff cannot run its cases here" if asked else None
    return "its cases ended in errors" if verdicts else "no case ran"
