"""Follows a history on real classes, and keeps what must be compared with the plain server."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from specdiff.cases.layout import Place
from specdiff.cases.models.records import module_of
from specdiff.harness.faults import Refused, Violation
from specdiff.harness.oracles.history.operations import OperationsOracle
from specdiff.harness.oracles.history.ownership import OwnershipOracle
from specdiff.harness.oracles.history.single_events import check_alone
from specdiff.harness.oracles.history.tokens import EndingsOracle
from specdiff.harness.oracles.model.script import ModelScript
from specdiff.harness.trace import events
from specdiff.harness.trace.events import Computed, DraftCall, Event, Ran, Sent
from specdiff.harness.trace.suspect import Suspect


class Choice(NamedTuple):
    """The target's logits after a request's token."""

    tick: int
    stage: str  # "prefill" or "verify"
    position: int
    path: list[int]  # the tokens up to that one that came from the same pass
    logits: list[float]


class Step(NamedTuple):
    """The draft's calls that led to one verify, whose root is at `position`."""

    tick: int
    request: int
    position: int
    root: int
    calls: list[DraftCall]


def accepted_path(tokens: Sequence[int], parents: Sequence[int], emitted: list[int]) -> list[int]:
    """The nodes that gave the emitted tokens. It is shorter if one of them was no draft."""
    paths = [[0]]
    for token in emitted[:-1]:
        nodes = [node for node, own in enumerate(tokens) if own == token and node]
        paths = [[*p, node] for p in paths for node in nodes if parents[node] == p[-1]] or paths
    return paths[0]


def check_loaded(event: events.Loaded, draft: str) -> None:
    model = "draft" if event.draft else "target"
    if event.wrong:
        more = f", nor do {len(event.wrong) - 1} more" if event.wrong[1:] else ""
        message = f"the {model}'s {event.wrong[0]} does not hold its checkpoint's tensor{more}"
        raise Violation("weights", f"wrong weights in the {model}", message)
    if (
        event.draft
        and draft != "standalone"
        and (module := module_of(draft))
        and module not in event.modules
    ):
        message = f"the case needs a draft from {module}.py, but SGLang chose {event.modules[0]}.py"
        raise Refused("another draft", message)


class Played(EndingsOracle):
    """Applies the oracles that need no logits as the events come."""

    def __init__(
        self, script: ModelScript, counts: Counter[str], place: Place | None = None
    ) -> None:
        super().__init__(script, counts, place)
        self._case, self._ownership = script.case, OwnershipOracle(script.case, counts)
        self._operations = OperationsOracle(script.case, counts)
        self.choices: dict[int, list[Choice]] = defaultdict(list)
        self.steps: list[Step] = []
        self.messages: dict[int, list[Sent]] = defaultdict(list)
        self._computed: dict[int, Computed] = {}
        self._extends: dict[int, list[DraftCall]] = {}

    def text(self, request: int) -> list[int]:
        return self._script.prompts[request] + self.received[request]

    def __call__(self, event: Event) -> None:
        check_alone(self._case, event)
        try:
            self._dispatch(event)
        except Violation as violation:
            if event.tick < 0:
                raise
            message, suspect = f"at tick {event.tick}, {violation}", Suspect("end", tick=event.tick)
            raise Violation(violation.oracle, violation.cause, message, suspect=suspect) from None

    def _dispatch(self, event: Event) -> None:
        self._operations(event)
        match event:
            case events.Loaded():
                check_loaded(event, self._case.draft)
            case events.Planned():
                self._ownership.planned(event)
            case Computed():
                self._computed[event.request] = event
            case Ran():
                event = self._with_true_spans(event)
                self._ran(event)
                self._ownership.ran(event)
            case events.Received(request, outputs):
                self._ownership.received(request, self._case.requests[request].prefix + outputs - 1)
                self._extends.pop(request, None)
            case events.Settled():
                self._ownership.settled(event)
            case Sent():
                self.sent(event)
            case events.Ended():
                self.ended(event)

    def _check_extras(self, message: Sent) -> None:
        self.messages[message.request].append(message)

    def _with_true_spans(self, batch: Ran) -> Ran:
        """Under overlap, the host's length of a request that decodes in a prefill is a step old."""
        if not (batch.spans and batch.decoding):
            return batch
        written = self._ownership.written
        spans = [
            range(written[request], written[request] + 1) if request in batch.decoding else span
            for request, span in zip(batch.requests, batch.spans, strict=True)
        ]
        return replace(batch, spans=spans)

    def _ran(self, batch: Ran) -> None:
        for row, request in enumerate(batch.requests):
            computed = self._computed.pop(request)
            if batch.spans:
                last = batch.spans[row].stop - 1
                choices = [Choice(batch.tick, "prefill", last, [], own) for own in computed.logits]
            else:
                choices = self._verified(computed, batch.emitted[row])
            self.choices[request] += choices
            # By design, a later model of a multi-layer draft keeps the keys of rejected drafts.
            fresh = batch.spans and not batch.spans[row].start
            extends = (call for call in computed.drafts if call.stage != "step")
            self._extends[request] = [call for call in extends if fresh or call.model == 1]

    def _verified(self, verify: Computed, emitted: list[int]) -> list[Choice]:
        request, tokens, tick = verify.request, verify.tokens, verify.tick
        root, path = (
            self._ownership.written[request],
            accepted_path(tokens, verify.parents, emitted),
        )
        if len(path) < len(emitted):
            message = f"request {request} emits {emitted}, which is no path of {list(tokens)}"
            raise Violation("tokens", "wrong output", message)
        self._counts[f"accepted {len(path) - 1}"] += 1
        self._counts["all accepted"] += len(path) > self._case.steps
        own = [call for call in verify.drafts if call.stage == "step"]
        # A decode server's first drafts come from the other server.
        calls = self._extends[request] + own if request in self._extends else []
        self.steps.append(Step(tick, request, root, tokens[0], calls))
        return [
            Choice(tick, "verify", root + depth, [tokens[0], *emitted[:depth]], verify.logits[node])
            for depth, node in enumerate(path if verify.logits else ())
        ]
