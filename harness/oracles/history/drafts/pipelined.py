"""Checks EAGLE in a pipeline, whose last stage drafts each tree at the end of the step before."""

from collections import Counter

from specdiff.harness.oracles.history.drafts.base import DRAFT, TARGET, Verify, compare
from specdiff.harness.oracles.history.drafts.eagle import EagleOracle
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.trace.events import Ran
from specdiff.reference.rows import Row


class LastStageOracle(EagleOracle):
    def __init__(self, script: Script, counts: Counter[str]) -> None:
        super().__init__(script, counts)
        self._drafted: dict[int, list[list[Row]]] = {}  # by request: the next tree's levels

    def _calls(self, width: int) -> list[tuple[int, int]]:
        levels = [(DRAFT, self._case.topk)] * (self._case.steps - 1)
        return [(TARGET, width), (DRAFT, width), *levels]

    def _check_prefill(self, request: int, span: range, drafts: list[list[Row]]) -> None:
        self._drafted.pop(request, None)
        super()._check_prefill(request, span, drafts)

    def _check_step(self, step: Verify) -> None:
        verified, extended, *levels = step.calls
        if step.request in self._drafted:
            self._check_tree(step, self._drafted[step.request], verified)
        else:  # The step after a prefill has no drafts.
            self._check_accepted(step, verified)
        right = self._drafts[step.request].rows(step.length + len(step.emitted))[step.length :]
        compare(step.request, "draft extend", extended[: len(right)], right)
        self._drafted[step.request] = levels


class FirstStageOracle(EagleOracle):
    """Its rows are judged by what the last stage makes of them, and its tokens come from there."""

    def ran(self, batch: Ran) -> None:
        for index, request in enumerate(batch.requests):
            if batch.spans:
                self._lengths[request] = batch.spans[index].stop
            else:
                self._lengths[request] += len(batch.emitted[index])
            if request != batch.unfinished:
                self._check_emitted(request, batch.emitted[index])
