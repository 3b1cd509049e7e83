"""Hands each event of a history to the oracles, and counts what happened."""

import pkgutil
from collections import Counter

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.harness.faults import Violation
from specdiff.harness.oracles.history.drafts.base import DraftOracle
from specdiff.harness.oracles.history.ownership import OwnershipOracle
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.oracles.history.single_events import check_alone
from specdiff.harness.oracles.history.states import StateOracle
from specdiff.harness.oracles.history.tokens import TokensOracle
from specdiff.harness.trace.events import (
    Ended,
    Event,
    Idled,
    OfTheCorpus,
    Planned,
    Ran,
    Sent,
    Settled,
)


class Judge:
    def __init__(self, script: Script, counts: Counter[str]) -> None:
        self._case = script.case
        self._algorithm = ALGORITHMS[script.case.algorithm]
        draft_oracle = pkgutil.resolve_name(self._algorithm.draft_oracle)
        self._draft: DraftOracle = draft_oracle(script, counts)
        self._ownership = OwnershipOracle(script, counts, self._draft)
        self._states = StateOracle(script, counts)
        self._tokens = TokensOracle(script, counts)
        self._tick = -1
        self._deferred: Violation | None = None
        self._story: list[str] = []

    def __call__(self, event: Event) -> None:
        check_alone(self._case, event)
        try:
            self._dispatch(event)
        except Violation as violation:
            raise self._placed(violation) from None
        if self._draft.deferred and not self._deferred:
            self._deferred = self._placed(self._draft.deferred)
        if self._deferred and isinstance(event, Ended):
            raise self._deferred

    def _placed(self, violation: Violation) -> Violation:
        message = f"at tick {self._tick}, {violation}\nso far: {self._recent()}"
        return Violation(violation.oracle, violation.cause, message)

    def _dispatch(self, event: Event) -> None:
        match event:
            case Planned():
                self._tick += 1
                self._ownership.planned(event)
                self._states.planned(event, self._ownership.written)
                self._draft.memory = event
            case Ran():
                event = self._draft.with_true_spans(event)
                self._ownership.ran(event)
                self._draft.ran(event)
                self._story.append(f"{self._tick}: {_told(event, self._algorithm.sure_tokens)}")
            case _ if isinstance(event, OfTheCorpus):
                self._draft.consulted(event)
            case Idled():
                self._draft.idled(event)
            case Settled():
                self._ownership.settled(event)
            case Sent():
                self._tokens.sent(event)
                if event.finish:
                    ending = f"request {event.request} ended ({event.finish})"
                    self._story.append(f"{self._tick}: {ending}")
            case Ended():
                self._tokens.ended(event)

    def _recent(self) -> str:
        recent = "; ".join(self._story[-6:]) or "nothing ran"
        return f"...; {recent}" if len(self._story) > 6 else recent


def _told(batch: Ran, sure_tokens: int) -> str:
    if not batch.requests:
        return "idle"
    if batch.spans is None:
        parts = [f"accepted {len(tokens) - sure_tokens} drafts" for tokens in batch.emitted]
    else:
        parts = [f"prefilled {span.start} to {span.stop}" for span in batch.spans]
    return ", ".join(f"request {r} {part}" for r, part in zip(batch.requests, parts, strict=True))
