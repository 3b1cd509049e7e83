"""Which algorithms and kinds of layer a run has judged, on each backend."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from specdiff.cases.case import Case
from specdiff.cases.layers import algorithm_and_layers
from specdiff.harness.workers.messages import Job
from specdiff.reports.records import NO_OCCASION, Result
from specdiff.reports.tally import Kind


class FeatureTally:
    """A pass of one algorithm or layer says nothing of another, nor a single pass of a history."""

    def __init__(self) -> None:
        self._judged: dict[str, set[str]] = defaultdict(set)
        self._backends_and_modes: set[str] = set()

    def add(self, result: Result) -> None:
        judged = Kind.of(result).tested
        if judged:
            self._backends_and_modes |= {result.backend, result.mode}
        if judged or result.cause == NO_OCCASION:
            self._judged[_place(result.backend, result.case)].update(_named(result.case))

    def gaps(self, planned: Iterable[Job]) -> Iterator[str]:
        lacking: dict[str, set[str]] = defaultdict(set)
        for job in planned:
            place = _place(job.backend, job.case)
            lacking[place] |= set(_named(job.case)) - self._judged[place]
        for place, features in lacking.items():
            if features:
                yield f"{place}: no judged case had {', '.join(sorted(features))}"

    def unmet(self, backends: Iterable[str], modes: Iterable[str]) -> Iterator[str]:
        for name in (*backends, *modes):
            if name not in self._backends_and_modes:
                yield f"{name}: it was asked for, and no case of it was judged"


def _named(case: Case) -> Iterable[str]:
    if not case.has_real_models:
        return algorithm_and_layers(case)
    # A pair that would not show a lost key is not tested, however many of its histories pass.
    pair = f"{case.model} with {case.draft}"
    return [pair, *(f"{name} on {pair}" for name in case.switches if name == "lost_key")]


def _place(backend: str, case: Case) -> str:
    return f"{backend} {'passes' if case.mode.record.family == 'pass' else case.mode}"
