"""Checks that slots have one owner and hold the right keys, and that the counters add up."""

from collections import Counter, deque

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.harness.faults import Violation
from specdiff.harness.oracles.history.drafts.base import DraftOracle
from specdiff.harness.trace.events import (
    Buffer,
    Counters,
    Holding,
    MetadataRows,
    Planned,
    Ran,
    Settled,
    WindowPool,
)
from specdiff.harness.trace.suspect import Suspect
from specdiff.reference.ownership import misowned

# The name that results and known issues store for this oracle.
ORACLE = "ledger"


class OwnershipOracle:
    def __init__(self, case: Case, counts: Counter[str], draft: DraftOracle | None = None) -> None:
        """Only with the toys' `draft` does it know what a slot must hold."""
        self._case, self._counts, self._draft = case, counts, draft
        self.written: dict[int, int] = {}  # by request: tokens that have passed through the models
        self._cached: dict[int, int] = {}  # by request: its tokens in the radix cache
        self._retractions: dict[int, int] = {}
        self._in_flight: deque[tuple[Ran, list[int]]] = deque()

    def planned(self, memory: Planned) -> None:
        for request, counters in memory.counters.items():
            if counters.retractions > self._retractions.get(request, 0):
                self._retractions[request] = counters.retractions
                self.written.pop(request, None)
                self._counts["retractions"] += 1
        # First, since a row that spills damages the next request's.
        for request, holding in memory.holdings.items():
            _check_fits(request, holding)
        cached = set(memory.cached)
        for request, holding in memory.holdings.items():
            _check_cached(request, holding, cached)
        if found := misowned(memory.slots, claims_in(memory, self._case.page_size)):
            raise misownership(ORACLE, "slot", *found, Suspect("owners", slot=found[0]))
        if memory.window_pool:
            _check_window_pool(memory.window_pool, self._case.page_size)
        # A decode server reuses only the full layers' keys, and is always sent the window.
        awaits_windows = "decode_cache" in self._case.switches
        if memory.window_pool and not awaits_windows:
            self._check_cached_windows(memory.holdings, memory.window_pool)
        for request, holding in memory.holdings.items():
            if request in self.written or not awaits_windows:
                self._check_contents(request, holding, memory.contents)

    def ran(self, batch: Ran) -> None:
        for index, request in enumerate(batch.requests):
            if batch.spans:
                reused = request not in self.written and batch.spans[index].start
                self._counts["cache hits"] += bool(reused)
                self.written[request] = batch.spans[index].stop
            else:
                self.written[request] += len(batch.emitted[index])
        self._in_flight.append((batch, [self._retractions.get(r, 0) for r in batch.requests]))

    def received(self, request: int, length: int) -> None:
        self.written[request] = length
        self._counts["requests taken up"] += 1

    def settled(self, result: Settled) -> None:
        batch, retractions = self._in_flight.popleft()
        for index, request in enumerate(batch.requests):
            before, after = result.before[index], result.after[index]
            if before.finished or before.retractions > retractions[index]:
                self._counts["late results"] += 1
                state = "finished" if before.finished else "retracted"
                subject = f"a late result for {state} request {request}"
                _expect(request, subject, "late result", after, before)
            elif not batch.spans:
                tokens = len(batch.emitted[index])
                drafts = tokens - ALGORITHMS[self._case.algorithm].sure_tokens
                right = _after_step(before, tokens, drafts, after.finished)
                _expect(request, f"request {request}'s result", "counters", after, right)

    def _check_cached_windows(self, holdings: dict[int, Holding], pool: WindowPool) -> None:
        """A prefix that has just been cached is of use only with the window at its end."""
        for request, (_, cached, slots) in holdings.items():
            if cached > self._cached.get(request, 0):
                window = range(max(0, cached - self._case.window), cached)
                if freed := [at for at in window if not pool.of_slot[slots[at]]]:
                    detail = f"were cached without the SWA slot of token {freed[-1]}"
                    message = f"request {request}'s first {cached} tokens {detail}"
                    suspect = Suspect("window", slot=slots[freed[-1]])
                    raise Violation(ORACLE, "window not cached", message, suspect=suspect)
        self._cached = {request: holding.from_cache for request, holding in holdings.items()}

    def _check_contents(
        self, request: int, holding: Holding, contents: list[tuple[Buffer, list[int]]]
    ) -> None:
        length = self.written.get(request, holding.from_cache)
        for buffer, digests in contents:
            for position, key in self._draft.stored(request, buffer, length) if self._draft else ():
                if digests[slot := holding.slots[position]] != key:
                    token = f"request {request}'s token {position}"
                    message = f"slot {slot} lacks the {buffer} of {token}"
                    suspect = Suspect(
                        "contents", request, slot, buffer, position, wrong=digests[slot]
                    )
                    raise Violation(ORACLE, f"wrong committed {buffer}", message, suspect=suspect)


def claims_in(memory: Planned, page_size: int) -> dict[str, list[int]]:
    """Each owner's slots. A request owns the unused ones of its last page too."""
    claims = {"the free list": memory.free, "the radix cache": memory.cached}
    claims["a transfer"] = list(memory.in_transfer)
    for request, holding in memory.holdings.items():
        own = holding.slots[holding.from_cache : holding.allocated]
        unused = range(1, 1 + -holding.allocated % page_size) if own else ()
        claims[f"request {request}"] = own + [own[-1] + offset for offset in unused]
    return claims


def misownership(
    oracle: str, kind: str, slot: int, owners: list[str], suspect: Suspect
) -> Violation:
    fate = f"is claimed by {' and '.join(owners)}" if owners else "has leaked: nobody owns it"
    cause = "two owners" if owners else "leak"
    return Violation(oracle, cause, f"{kind} {slot} {fate}", suspect=suspect)


def check_metadata_rows(rows: MetadataRows) -> None:
    if found := misowned(range(rows.count), {"the free list": rows.free}):
        wrong = misownership(ORACLE, "metadata row", *found, Suspect("end"))
        raise Violation(ORACLE, f"{wrong.cause} of metadata", str(wrong), suspect=wrong.suspect)


def _check_window_pool(pool: WindowPool, page_size: int) -> None:
    """Each page of the window layers' pool is free, or belongs to one page of the full pool."""
    owners = {(slot // page_size, own // page_size) for slot, own in enumerate(pool.of_slot) if own}
    claims = {f"page {page}": [own] for page, own in owners}
    claims["the free list"] = [slot // page_size for slot in pool.free[::page_size]]
    pages = range(pool.slots.start // page_size, pool.slots.stop // page_size)
    if found := misowned(pages, claims):
        raise misownership(ORACLE, "SWA page", *found, Suspect("window"))


def _check_fits(request: int, holding: Holding) -> None:
    if holding.allocated > len(holding.slots):
        row = f"a row of req_to_token has {len(holding.slots)} columns"
        message = f"request {request} was given {holding.allocated} slots, but {row}"
        raise Violation(ORACLE, "row spills", message, suspect=Suspect("holding", request))


def _check_cached(request: int, holding: Holding, cached: set[int]) -> None:
    if evicted := set(holding.slots[: holding.from_cache]) - cached:
        message = f"request {request} uses slot {min(evicted)}, which has left the radix cache"
        raise Violation(
            ORACLE, "evicted in use", message, suspect=Suspect("owners", slot=min(evicted))
        )


def _after_step(before: Counters, tokens: int, drafts: int, finished: bool) -> Counters:
    histogram = [*before.histogram, *[0] * (drafts + 1 - len(before.histogram))]
    histogram[drafts] += 1
    return before._replace(
        committed=before.committed + tokens,
        outputs=before.outputs + tokens,
        verifies=before.verifies + 1,
        correct_drafts=before.correct_drafts + drafts,
        histogram=tuple(histogram),
        finished=finished,
    )


def _expect(request: int, subject: str, cause: str, got: Counters, right: Counters) -> None:
    if wrong := [name for name in got._fields if getattr(got, name) != getattr(right, name)]:
        told = (f"{name} at {getattr(got, name)}, not {getattr(right, name)}" for name in wrong)
        suspect = Suspect("counters", request, field=wrong[0])
        raise Violation(ORACLE, cause, f"{subject} left {'; '.join(told)}", suspect=suspect)
