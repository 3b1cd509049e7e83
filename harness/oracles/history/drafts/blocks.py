"""Checks the drafts that fill a block in one pass."""

from collections import Counter
from collections.abc import Iterable

from specdiff.harness.oracles.history.drafts.base import DRAFT, TARGET, DraftOracle, Verify, compare
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.trace.events import Buffer, Received
from specdiff.reference.drafts.blocks import SELECTOR_CANDIDATES, BlockDraft
from specdiff.reference.generation import Keys
from specdiff.reference.rows import Row
from specdiff.reference.speculation import Tree
from specdiff.reference.toy_models import PRIME, digest

NEAR_POSITIONS = 4  # How far off a position is looked for, to name a wrong key.


class DFlashOracle(DraftOracle):
    def __init__(self, script: Script, counts: Counter[str]) -> None:
        super().__init__(script, counts)
        steps, from_anchor = script.case.steps, script.case.from_anchor
        self._drafts = [BlockDraft(g, steps, from_anchor=from_anchor) for g in script.generations]
        self._cache_hits: dict[int, int] = {}
        self._admissions: set[tuple[int, int]] = set()

    def _check_prefill(self, request: int, span: range, drafts: list[list[Row]]) -> None:
        admission = request, self.memory.counters[request].retractions
        if admission not in self._admissions:
            self._admissions.add(admission)
            self._cache_hits[request] = span.start

    def received(self, event: Received, length: int) -> None:
        """A ring arrives as the prefill server had it. A retraction saves none of it."""
        super().received(event, length)
        self._cache_hits[event.request] = (
            length if event.request in self._cache_hits else event.cached
        )

    def _calls(self, width: int) -> list[tuple[int, int]]:
        return [(DRAFT, self._drafts[0].width), (TARGET, width)]

    def _draft_keys(self, request: int, model: int, length: int) -> Keys:
        return self._drafts[request].keys(length)

    def stored(self, request: int, buffer: Buffer, length: int) -> Iterable[tuple[int, int]]:
        """The toy's rotary embedding adds the marks of the position to each K of the draft."""
        stored = super().stored(request, buffer, length)
        if buffer.model == TARGET or buffer.kind == "V":
            return stored
        return ((position, (key + digest(position)) % PRIME) for position, key in stored)

    def named_keys(self, request: int, buffer: Buffer) -> Iterable[tuple[int, str]]:
        named = list(super().named_keys(request, buffer))
        if buffer.model == TARGET or buffer.kind == "V":
            return named
        return (
            ((key + digest(position)) % PRIME, f"{name} at position {position}")
            for at, (key, name) in enumerate(named)
            for position in {0, *range(max(0, at - NEAR_POSITIONS), at + NEAR_POSITIONS + 1)}
        )

    def _check_step(self, step: Verify) -> None:
        block, verified = step.calls
        # A window may reach back to the start of its first page.
        start = max(0, step.length - (self._case.draft_window or step.length))
        starts: tuple[int, ...] = (start, start - start % self._case.page_size)
        if Buffer(DRAFT, 0, "K") not in dict(self.memory.contents):
            starts = (self._cache_hits[step.request],)  # A ring never had a cached prefix's keys.
        allowed = [self._drafts[step.request].rows(step.length, start) for start in starts]
        compare(step.request, "draft block", block, block if block in allowed else allowed[0])
        if (proposal := self._proposal(step.request, block)) is None:
            self._counts["unforeseeable drafts"] += 1
            proposal = [row.token for row in verified[1:]]
        self._check_verify(step, verified[: step.cap], Tree.chain(proposal[: step.cap - 1]))

    def _proposal(self, request: int, block: list[Row]) -> list[int] | None:
        if self._case.selector:
            return self._walked(request, block, SELECTOR_CANDIDATES)
        return self._drafts[request].proposal(block)

    def _walked(self, request: int, block: list[Row], candidates: int = 0) -> list[int] | None:
        """The drafts of a request that samples are sampled too."""
        sampled = "sampling" in self._case.requests[request].asks
        return None if sampled else self._drafts[request].markov_proposal(block, candidates)


class DSparkOracle(DFlashOracle):
    def _proposal(self, request: int, block: list[Row]) -> list[int] | None:
        return self._walked(request, block)
