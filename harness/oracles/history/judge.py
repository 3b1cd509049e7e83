"""Hands each event of a history to the oracles, and counts what happened."""

import pkgutil
from collections import Counter

from msgspec.structs import replace

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.layout import Place
from specdiff.harness.faults import Violation
from specdiff.harness.oracles.history.drafts.base import DraftOracle
from specdiff.harness.oracles.history.drafts.pipelined import FirstStageOracle, LastStageOracle
from specdiff.harness.oracles.history.naming import Naming
from specdiff.harness.oracles.history.operations import OperationsOracle
from specdiff.harness.oracles.history.ownership import OwnershipOracle
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.oracles.history.single_events import check_alone
from specdiff.harness.oracles.history.states import StateOracle
from specdiff.harness.oracles.history.tokens import TokensOracle
from specdiff.harness.trace.events import (
    ClockJumped,
    Ended,
    Event,
    Idled,
    MinimumLowered,
    OfTheCorpus,
    Planned,
    Ran,
    Received,
    Sent,
    Settled,
)
from specdiff.harness.trace.suspect import Suspect


def draft_oracle_of(script: Script, counts: Counter[str], place: Place | None) -> DraftOracle:
    if place and not place.is_last_stage:
        return FirstStageOracle(script, counts)
    if place and place.case.pp > 1 and place.role == "whole":
        return LastStageOracle(script, counts)
    oracle = pkgutil.resolve_name(ALGORITHMS[script.case.algorithm].draft_oracle)
    return oracle(script, counts)  # type: ignore[no-any-return]


class Judge:
    def __init__(self, script: Script, counts: Counter[str], place: Place | None = None) -> None:
        self._case, self._generations = script.case, script.generations
        self._draft = draft_oracle_of(script, counts, place)
        self._ownership = OwnershipOracle(script.case, counts, self._draft)
        self._states = StateOracle(script, counts)
        self._tokens = TokensOracle(script, counts, place)
        self._operations = OperationsOracle(script.case, counts)
        self._tick, self._resumed = -1, set[int]()
        self._deferred: Violation | None = None
        self._naming = Naming(script, self._draft)

    def __call__(self, event: Event) -> None:
        check_alone(self._case, event)
        try:
            self._dispatch(event)
        except Violation as violation:
            raise self._placed(violation, at_the_end=isinstance(event, Ended)) from None
        if self._draft.deferred and not self._deferred:
            self._deferred = self._placed(self._draft.deferred)
        if self._deferred and isinstance(event, Ended):
            raise self._deferred

    def _placed(self, violation: Violation, *, at_the_end: bool = False) -> Violation:
        suspect = violation.suspect or Suspect("end" if at_the_end else "batch")
        suspect = suspect if suspect.tick >= 0 else replace(suspect, tick=self._tick)
        message = f"at tick {self._tick}, {violation}{self._naming.what_was_seen(suspect)}"
        return Violation(violation.oracle, violation.cause, message, suspect=suspect)

    def _check_drafts(self, batch: Ran) -> None:
        """A resumed request's first drafts fail under a cause of their own."""
        resumed, self._resumed = (
            self._resumed & {*batch.requests},
            self._resumed - {*batch.requests},
        )
        try:
            self._draft.ran(batch)
        except Violation as wrong:
            of_drafts = wrong.cause.endswith(("draft step", "first draft", "token in verify"))
            if not (of_drafts and any(f"request {r}'s" in str(wrong) for r in resumed)):
                raise
            message = f"as it is resumed, {wrong}"
            raise Violation("draft", "stale drafts", message, suspect=wrong.suspect) from None

    def _dispatch(self, event: Event) -> None:
        self._tick += isinstance(event, Planned)
        self._operations(event)
        match event:
            case Planned():
                self._ownership.planned(event)
                self._states.planned(event, self._ownership.written)
                self._draft.memory = event
            case Ran():
                event = self._draft.with_true_spans(event)
                self._naming.ran(event)
                self._ownership.ran(event)
                self._check_drafts(event)
            case _ if isinstance(event, OfTheCorpus):
                self._draft.consulted(event)
            case Received():
                length = self._case.requests[event.request].prefix + event.outputs - 1
                self._ownership.received(event.request, length)
                self._draft.received(event, length)
                self._resumed |= {event.request} if event.outputs > 1 else set()
            case MinimumLowered():
                # Tokens past the limit are sampled, but never sent. A prefill server gives one.
                handed_over = self._tokens.place.role == "decode"
                self._generations[event.request].end_minimum_at(max(event.limit, handed_over))
            case Idled():
                self._draft.idled(event)
            case Settled():
                self._ownership.settled(event)
            case Sent():
                self._tokens.sent(event)
            case ClockJumped():
                self._tokens.clock_jumped(event)
            case Ended():
                self._tokens.ended(event)
