"""Turns a history's trace into what its requests did at each tick."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.cases.features.operations import messages_by_tick
from specdiff.cases.layout import Place, places_of
from specdiff.harness.faults import Violation
from specdiff.harness.oracles.history.drafts.base import TARGET
from specdiff.harness.oracles.history.judge import draft_oracle_of
from specdiff.harness.oracles.history.ownership import claims_in
from specdiff.harness.oracles.history.races import marks_of
from specdiff.harness.oracles.history.requests import Requests
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.trace.events import (
    Computed,
    Event,
    Planned,
    Raced,
    Ran,
    Received,
    Replied,
    Sent,
    Settled,
)
from specdiff.harness.trace.suspect import Suspect
from specdiff.reference.rows import Row
from specdiff.reports.records import Mark, Timeline


def timeline_of(
    script: Requests, events: Sequence[Event], suspect: Suspect | None, rank: int = 0
) -> Timeline:
    """Of one process, by its index."""
    place = places_of(script.case)[rank]
    last = suspect.tick if suspect else events[-1].tick
    marking = _ToyMarks(script, place) if isinstance(script, Script) else _Marks(script)
    marks = list(marking.of(events))
    for index in place.requests:
        request = script.case.requests[index]
        marks.append(Mark(request.arrives, index, "arrives", f"with a prompt of {request.prefix}"))
        marks += [Mark(request.abort, index, "is aborted")] if request.abort else []
    marks += _of_the_server(script.case, events)
    if suspect and suspect.kind == "race":
        marks += marks_of(next(event for event in events if isinstance(event, Raced)))
    marks.sort(key=lambda mark: (mark.tick, mark.kind not in ("arrives", "is aborted")))
    # A state's slot is no slot of the KV pool.
    slot = suspect.slot if suspect and suspect.kind != "state" and suspect.slot >= 0 else None
    owners = [
        [o for o, own in claims_in(plan, script.case.page_size).items() if slot in own]
        for plan in events
        if isinstance(plan, Planned) and slot is not None and plan.tick <= last
    ]
    return Timeline([mark for mark in marks if mark.tick <= last], last, slot, owners)


def _of_the_server(case: Case, events: Sequence[Event]) -> Iterator[Mark]:
    """The commands that it is sent, those that it refuses, and what its host cache holds."""
    for tick, message in messages_by_tick(case).items():
        if message != "nothing":
            yield Mark(tick, -1, "is sent", f"`{message}`")
    on_host = 0
    for event in events:
        if isinstance(event, Replied) and not event.success:
            yield Mark(event.tick, -1, "refuses it")
        elif isinstance(event, Planned) and event.on_host != on_host:
            on_host = event.on_host
            yield Mark(event.tick, -1, "has", f"{on_host} slots on the host")


class _Marks:
    def __init__(self, script: Requests) -> None:
        self._algorithm = ALGORITHMS[script.case.algorithm]
        self._computed: dict[int, Computed] = {}
        self._retractions = Counter[int]()
        self._in_flight: deque[tuple[Ran, Counter[int]]] = deque()

    def of(self, events: Sequence[Event]) -> Iterator[Mark]:
        for event in events:
            for request, kind, detail, *tree in self._in(event):
                lane = {"node": event.node, "rank": event.rank, "stream": event.stream}
                yield Mark(event.tick, request, kind, detail, *tree, **lane)  # type: ignore[arg-type]

    def _in(self, event: Event) -> Iterator[tuple[Any, ...]]:
        if isinstance(event, Planned):
            for request, counters in event.counters.items():
                if counters.retractions > self._retractions[request]:
                    self._retractions[request] = counters.retractions
                    yield request, "is retracted", ""
        elif isinstance(event, Received):
            source = "the host" if event.outputs > 1 else "the prefill server"
            yield event.request, "is taken up", f"from {source}"
        elif isinstance(event, Computed):
            self._computed[event.request] = event
        elif isinstance(event, Ran):
            self._in_flight.append((event, self._retractions.copy()))
            yield from self._prefills(event) if event.spans else self._verifies(event)
        elif isinstance(event, Settled):
            batch, retractions = self._in_flight.popleft()
            for request, before in zip(batch.requests, event.before, strict=False):
                if before.finished or before.retractions > retractions[request]:
                    yield request, "late result", f"of tick {batch.tick}"
        elif isinstance(event, Sent) and event.finish:
            yield event.request, "ends", f"by {event.finish}"

    def _prefills(self, batch: Ran) -> Iterator[tuple[Any, ...]]:
        for request, span in zip(batch.requests, batch.spans or (), strict=False):
            kind = "prefill chunk" if request == batch.unfinished else "prefill"
            tokens = (
                f"tokens {span.start} to {span.stop - 1}" if span[1:] else f"token {span.start}"
            )
            yield (
                request,
                kind,
                "of its next token" if request in batch.decoding else f"of {tokens}",
            )

    def _verifies(self, batch: Ran) -> Iterator[tuple[Any, ...]]:
        sure, trees = self._algorithm.sure_tokens, self._trees(batch)
        for request, (tokens, parents), emitted in zip(
            batch.requests, trees, batch.emitted, strict=False
        ):
            drafts = len(tokens) - 1 if tokens else "its"
            path = [0] if tokens else []
            for token in emitted[sure - 1 : -1]:
                children = (n for n, parent in enumerate(parents) if parent == path[-1])
                path += [child for child in children if tokens[child] == token][:1]
            detail = f"accepts {len(emitted) - sure} of {drafts} drafts"
            yield request, "verify", detail, tokens, parents, path

    def _trees(self, batch: Ran) -> list[tuple[list[int], list[int]]]:
        """The tokens and parents of each request's verify."""
        verifies = (self._computed[request] for request in batch.requests)
        return [(list(verify.tokens), list(verify.parents)) for verify in verifies]


class _ToyMarks(_Marks):
    def __init__(self, script: Script, place: Place) -> None:
        super().__init__(script)
        self._script = script
        self._draft = draft_oracle_of(script, Counter(), place)

    def _trees(self, batch: Ran) -> list[tuple[list[int], list[int]]]:
        verified: list[list[Row]] = [[] for _ in batch.requests]
        with suppress(Violation):  # Calls in a wrong order cannot be told apart.
            steps = self._draft.rows_by_request(batch) if batch.requests else []
            of_target = [at for at, call in enumerate(batch.calls) if call.model == TARGET]
            verified = [calls[of_target[-1]] for calls in steps]
        pairs = zip(batch.requests, verified, strict=False)
        return [([row.token for row in rows], self._parents(r, rows)) for r, rows in pairs]

    def _parents(self, request: int, rows: list[Row]) -> list[int]:
        if not rows:
            return []
        length = min(max(rows[0].position, 0), self._script.case.context_len)
        nodes = self._script.generations[request].nodes_of(length, rows)
        return [-1, *(nodes.index(node[:-1]) for node in nodes[1:])]
