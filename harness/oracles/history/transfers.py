"""Checks a decode server's history against what its prefill server did."""

from collections.abc import Iterable, Mapping

from specdiff.cases.case import Case
from specdiff.harness.faults import Violation
from specdiff.harness.trace.events import Event, HeldToDeadline, Ran, Received


def cache_hits(events: Iterable[Event]) -> dict[int, int]:
    """By request, where its first prefill began."""
    hits: dict[int, int] = {}
    for batch in (event for event in events if isinstance(event, Ran)):
        for request, span in zip(batch.requests, batch.spans or (), strict=False):
            hits.setdefault(request, span.start)
    return hits


def check_transfers(case: Case, events: Iterable[Event], hits: Mapping[int, int]) -> None:
    # Otherwise the prefill server may rightly be silent until the deadline.
    is_prompt = {"failed_transfer", "late_transfers"}.isdisjoint(case.switches)
    unchecked = dict(hits)  # A request is taken up again after a retraction.
    for event in events:
        if isinstance(event, HeldToDeadline) and is_prompt:
            message = "an aborted request's slots were held until their deadline, with no fault"
            raise Violation("ledger", "held to the deadline", message)
        if isinstance(event, Received) and event.request in unchecked:
            right = unchecked.pop(event.request)
            if event.cached != right:
                message = f"request {event.request} has {event.cached} cached tokens, not {right}"
                raise Violation("tokens", "wrong cached tokens", message)
