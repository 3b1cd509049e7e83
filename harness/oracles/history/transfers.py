"""Checks a decode server's history against what its prefill server did."""

from collections.abc import Iterable, Mapping

from specdiff.cases.case import Case
from specdiff.cases.features.disaggregation import MISSED, TIMEOUT, reserved_tokens
from specdiff.cases.layout import Place
from specdiff.harness.faults import Violation
from specdiff.harness.trace.events import (
    Admitted,
    ClockJumped,
    Event,
    HeldToDeadline,
    Ran,
    Received,
    Sent,
)


def cache_hits(events: Iterable[Event]) -> dict[int, int]:
    """By request, where its first prefill began."""
    hits: dict[int, int] = {}
    for batch in (event for event in events if isinstance(event, Ran)):
        for request, span in zip(batch.requests, batch.spans or (), strict=False):
            hits.setdefault(request, span.start)
    return hits


def check_timeout(place: Place, events: Iterable[Event]) -> None:
    """A request that the other server never got must end once its time is up."""
    missed = len(place.case.requests) - 1
    if not (place.talks_to_clients and missed in place.requests):
        return
    now = 0.0
    for event in events:
        if isinstance(event, Sent) and event.request == missed and event.finish:
            return
        if isinstance(event, ClockJumped):
            if now > TIMEOUT:
                message = f"request {missed} still waits for the other server after {now} s"
                raise Violation("tokens", "outlived its timeout", message)
            now = event.seconds


def check_transfers(case: Case, events: Iterable[Event], hits: Mapping[int, int]) -> None:
    # Otherwise the prefill server may rightly be silent until the deadline.
    is_prompt = {"failed_transfer", "late_transfers", *MISSED}.isdisjoint(case.switches)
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


def check_admission(case: Case, admitted: Admitted) -> None:
    reserve, leaves = reserved_tokens(case), f"at tick {admitted.tick}, an admission leaves"
    if admitted.spare < admitted.active * reserve:
        left = f"{admitted.spare} slots for {admitted.active} requests"
        raise Violation("memory", "reserve not kept", f"{leaves} {left}, but each is due {reserve}")
    # A request whose transfer is slow cannot be retracted, so only the running ones can make room.
    room = admitted.spare + sum(tokens for tokens, _ in admitted.running)
    if (longest := max((limit for _, limit in admitted.running), default=0)) > room:
        message = f"{leaves} {room} slots to the running requests, but one may grow to {longest}"
        raise Violation("memory", "no room to finish", message)
