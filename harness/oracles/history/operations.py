"""Checks what pauses, flushes, weight updates and timeouts do to a running server."""

from collections import Counter

from specdiff.cases.case import Case
from specdiff.cases.features.operations import messages_by_tick
from specdiff.harness.faults import Refused, Violation
from specdiff.harness.trace.events import (
    Event,
    Planned,
    Ran,
    Replied,
    Versions,
    model_name,
)

ORACLE = "ledger"
LATE_BATCHES = 2


class OperationsOracle:
    def __init__(self, case: Case, counts: Counter[str]) -> None:
        self._messages, self._counts = messages_by_tick(case), counts
        self._pause = ""  # the message that began the present one
        self._replies: list[Replied] = []  # since the last plan
        self._versions = {"target": 0, "draft": 0}  # the tick of each one's last update
        self._running: set[int] = set()  # as of the last plan
        self._timed_out: dict[int, int] = {}  # by request: the tick
        self._late = Counter[int]()  # by such a request: its results since

    def __call__(self, event: Event) -> None:
        match event:
            case Replied():
                self._replies.append(event)
            case Planned():
                self._planned(event, self._messages.get(event.tick, ""))
            case Ran() if self._pause:
                raise Violation(
                    ORACLE, "ran while paused", "a batch ran while the server was paused"
                )
            case Ran():
                self._ran(event)
            case Versions():
                self._check_versions(event)

    def _ran(self, batch: Ran) -> None:
        """A request learns of its timeout with its next result, which under overlap comes late."""
        with_a_result = set(batch.requests) - {batch.unfinished}
        self._running.update(with_a_result)
        self._late.update(self._timed_out.keys() & with_a_result)
        for request in (r for r, batches in self._late.items() if batches > LATE_BATCHES):
            detail = f"timed out at tick {self._timed_out[request]}, and is still running"
            raise Violation(ORACLE, "outlived its timeout", f"request {request} {detail}")

    def _planned(self, memory: Planned, message: str) -> None:
        replies, self._replies = self._replies, []
        self._counts[message] += bool(message) and message != "nothing"
        if message.startswith(("pause", "continue")):
            self._pause = "" if message == "continue" else message
        if self._pause == "pause and retract" and memory.holdings:
            detail = f"request {min(memory.holdings)} still has slots"
            raise Violation(
                ORACLE, "not retracted", f"the server is paused to retract, but {detail}"
            )
        if message.startswith(("flush", "update")):
            self._check_replies(memory, message, replies)
        self._running &= memory.holdings.keys()
        if message == "running timeout":
            self._timed_out = dict.fromkeys(self._running, memory.tick) | self._timed_out

    def _check_replies(self, memory: Planned, message: str, replies: list[Replied]) -> None:
        if not replies:
            raise Violation(ORACLE, "no reply", f"the server did not reply to `{message}`")
        must_work = message != "flush" or self._pause == "pause and retract"
        for reply in replies:
            if must_work and not reply.success:
                raise Refused(f"{message} refused", f"`{message}` fails: {reply.message}")
        if replies[-1].success and not message.endswith("in place"):
            self._counts["flushes"] += 1
            if memory.cached or memory.on_host:
                kept = f"{len(memory.cached)} slots, and {memory.on_host} on the host"
                raise Violation(ORACLE, "not flushed", f"after a flush, the cache has {kept}")
        if message.startswith("update"):
            chosen = message.split()[1]
            self._versions |= {m: memory.tick for m in self._versions if chosen in (m, "all")}

    def _check_versions(self, used: Versions) -> None:
        for model, version in used.by_model.items():
            if version != (due := self._versions["draft" if model else "target"]):
                got, right = (f"tick {n}'s" if n else "its first" for n in (version, due))
                message = f"the {model_name(model)} ran with {got} weights, not {right}"
                raise Violation(
                    "weights", f"wrong version in the {model_name(min(model, 1))}", message
                )
