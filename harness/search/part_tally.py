"""Which parts of a deployment a run has tested."""

from collections.abc import Iterator, Sequence

from specdiff.cases.serving.parts import Part
from specdiff.cases.where import Where
from specdiff.reports.records import Result
from specdiff.reports.tally import Kind


class PartTally:
    """A mode's passes may all be of one part, so a backend's tally does not tell."""

    def __init__(self, planned: Sequence[tuple[Part, str, str]]) -> None:
        """`planned` has each part with a backend and a mode in which it has cases."""
        self._why: dict[tuple[Part, str, str], str] = dict.fromkeys(planned, "")

    def add(self, result: Result) -> None:
        for key in list(self._why):
            part, *cell = key
            if cell == [result.backend, result.mode] and Where.parse(part.where).matches(
                result.case
            ):
                if Kind.of(result).tested:
                    del self._why[key]
                else:
                    self._why[key] = result.known_issue or result.message

    def gaps(self, *, all_asked_for: bool) -> Iterator[str]:
        for (part, backend, mode), why in self._why.items():
            if why or all_asked_for:
                yield f"{part.name}, {backend} {mode}: {why or 'no case ran'}"
