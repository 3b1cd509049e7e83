"""Checks that the client gets what decoding without speculation gives, and an end message."""

import math
from collections import Counter, defaultdict

from specdiff.cases.features.disaggregation import TIMEOUT
from specdiff.cases.histories import smallest_pool
from specdiff.cases.layout import Place
from specdiff.harness.faults import Refused, Violation
from specdiff.harness.oracles.history.extras import check_extras, wrong_output
from specdiff.harness.oracles.history.requests import Requests
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.trace.events import ClockJumped, Ended, Sent

# What a scheduler may keep back: the pool and the prompt are rounded to pages, and a page is spare.
SPARE_PAGES, SPARE_TOKENS = 3, 2


class EndingsOracle:
    """Checks that each request ends where it should, whatever its tokens are."""

    def __init__(self, script: Requests, counts: Counter[str], place: Place | None = None) -> None:
        self._script, self._counts, self.place = script, counts, place or Place(script.case)
        self.received: dict[int, list[int]] = defaultdict(list)
        self._endings: dict[int, Sent] = {}
        self._first_timeout: float = math.inf  # the tick from which one server may give up

    def clock_jumped(self, jump: ClockJumped) -> None:
        if jump.seconds > TIMEOUT:
            self._first_timeout = min(self._first_timeout, jump.tick)

    def sent(self, message: Sent) -> None:
        request, received = message.request, self.received[message.request]
        if request in self._endings:
            return  # The tokenizer drops what comes for a request that has ended.
        received += message.tokens
        self._check_tokens(request)
        extra = len(received) - (self._script.stopped_after(request, received) or len(received))
        if extra and message.finish != "abort":
            detail = f"{extra} tokens after its stop token, and ended by {message.finish}"
            raise wrong_output(request, "past the stop token", f" was sent {detail}", "ending")
        if message.finish != "abort":
            self._check_extras(message)
        if message.finish:
            self._endings[request] = message
            self._counts[f"ended by {message.finish}"] += 1

    def _check_tokens(self, request: int) -> None:
        pass

    def _check_extras(self, message: Sent) -> None:
        pass

    def ended(self, end: Ended) -> None:
        for index in self.place.requests if self.place.talks_to_clients else ():
            request = self._script.case.requests[index]
            ending, received = self._endings.get(index), self.received[index]
            if ending is None:
                raise Violation("tokens", "never ended", f"request {index} never ended")
            if ending.finish == "abort":
                # A pool always has room for its longest request, so memory is no excuse.
                timeouts = any(c.kind.endswith("timeout") for c in self._script.case.commands)
                lost = (
                    "failed_transfer" in self._script.case.switches
                    and "transfer" in ending.reason.lower()
                )
                lost |= ending.tick >= self._first_timeout and self._may_time_out(index)
                if not (request.abort or lost or (timeouts and "timeout" in ending.reason)):
                    raise Refused("aborted", f"request {index} was aborted: {ending.reason}")
                continue
            if self.place.role == "prefill":  # It gives one token, and the decode server the rest.
                continue
            limit = end.limits[index]
            self._check_limit(index, limit)
            self._counts["context limits"] += not request.limit and len(received) == limit
            stopped = self._script.stopped_after(index, received)
            if len(received) > limit or (len(received) < limit and not stopped):
                detail = f"ended by {ending.finish} after {len(received)} of {limit} tokens"
                raise wrong_output(index, "wrong length", f" {detail}", "ending", ending.tick)

    def _may_time_out(self, index: int) -> bool:
        """The missed request may, and any that could have waited for its slots."""
        case = self._script.case
        scarce = case.pool < len(case.requests) * smallest_pool(case) or case.swa_pool
        return bool(index == len(case.requests) - 1 or scarce or case.max_running)

    def _check_limit(self, index: int, limit: int) -> None:
        """Checks that a request's limit was lowered only to fit the context or the pool."""
        case = self._script.case
        room = min(case.context_len, case.pool) - len(self._script.prompts[index])
        asked = case.requests[index].limit or room
        if not min(asked, room - SPARE_PAGES * case.page_size - SPARE_TOKENS) <= limit <= asked:
            detail = f"was limited to {limit} tokens, though it may have {min(asked, room)}"
            raise Violation("tokens", "wrong limit", f"request {index} {detail}")


class TokensOracle(EndingsOracle):
    _script: Script

    def _check_tokens(self, request: int) -> None:
        received = self.received[request]
        if received != (right := self._script.output(request, len(received))):
            at = next(i for i, token in enumerate(received) if token != right[i])
            detail = f"output token {at} is {received[at]}, not {right[at]}"
            raise wrong_output(request, "wrong output", f"'s {detail}", "tokens")

    def _check_extras(self, message: Sent) -> None:
        outputs, prefills = len(self.received[message.request]), self.place.role != "decode"
        check_extras(self._script, message, outputs, self._counts, prefills=prefills)
