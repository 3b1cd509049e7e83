"""Turns a history's trace into what its requests did at each tick."""

import pkgutil
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.harness.faults import Violation
from specdiff.harness.oracles.history.drafts.base import TARGET, DraftOracle
from specdiff.harness.oracles.history.ownership import claims_in
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.trace.events import Event, Planned, Ran, Sent, Settled
from specdiff.harness.trace.suspect import Suspect
from specdiff.reference.rows import Row
from specdiff.reports.records import Mark, Timeline


def timeline_of(script: Script, events: Sequence[Event], suspect: Suspect | None) -> Timeline:
    last = suspect.tick if suspect else events[-1].tick
    marks = list(_Marks(script).of(events))
    for index, request in enumerate(script.case.requests):
        marks.append(Mark(request.arrives, index, "arrives", f"with a prompt of {request.prefix}"))
        marks += [Mark(request.abort, index, "is aborted")] if request.abort else []
    marks.sort(key=lambda mark: (mark.tick, mark.kind not in ("arrives", "is aborted")))
    # A state's slot is no slot of the KV pool.
    slot = suspect.slot if suspect and suspect.kind != "state" and suspect.slot >= 0 else None
    owners = [
        [o for o, own in claims_in(plan, script.case.page_size).items() if slot in own]
        for plan in events
        if isinstance(plan, Planned) and slot is not None and plan.tick <= last
    ]
    return Timeline([mark for mark in marks if mark.tick <= last], last, slot, owners)


class _Marks:
    def __init__(self, script: Script) -> None:
        self._script, self._algorithm = script, ALGORITHMS[script.case.algorithm]
        oracle = pkgutil.resolve_name(self._algorithm.draft_oracle)
        self._draft: DraftOracle = oracle(script, Counter())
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
        verified: list[list[Row]] = [[] for _ in batch.requests]
        with suppress(Violation):  # Calls in a wrong order cannot be told apart.
            steps = self._draft.rows_by_request(batch) if batch.requests else []
            of_target = [at for at, call in enumerate(batch.calls) if call.model == TARGET]
            verified = [calls[of_target[-1]] for calls in steps]
        sure = self._algorithm.sure_tokens
        for request, rows, emitted in zip(batch.requests, verified, batch.emitted, strict=False):
            detail = f"accepts {len(emitted) - sure} of {len(rows) - 1 if rows else 'its'} drafts"
            parents, tokens = self._parents(request, rows), [row.token for row in rows]
            path = [0] if rows else []
            for token in emitted[sure - 1 : -1]:
                children = (n for n, parent in enumerate(parents) if parent == path[-1])
                path += [child for child in children if tokens[child] == token][:1]
            yield request, "verify", detail, tokens, parents, path

    def _parents(self, request: int, rows: list[Row]) -> list[int]:
        if not rows:
            return []
        length = min(max(rows[0].position, 0), self._script.case.context_len)
        nodes = self._script.generations[request].nodes_of(length, rows)
        return [-1, *(nodes.index(node[:-1]) for node in nodes[1:])]
