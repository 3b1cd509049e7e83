"""What the requests of a history send, whatever its models are."""

from collections.abc import Sequence

from specdiff.cases.case import Case
from specdiff.reference.choosing import Choosing

TOP_LOGPROBS = 3


class Requests:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.prompts: list[list[int]] = []
        self.choosings: list[Choosing] = []
        self.stops: list[list[int]] = []  # for each request, the tokens that end it, if any

    def asks_prompt_logprobs(self, index: int) -> bool:
        asks = self.case.requests[index].asks
        return "logprobs" in asks and "prompt_logprobs" in self.case.switches

    def asks_masks(self, index: int) -> bool:
        """Every second request does not, since a batch's rows must not mix."""
        return "sampling_masks" in self.case.switches and index % 2 == 0

    def stopped_after(self, index: int, output: Sequence[int]) -> int | None:
        """How many tokens of the output the request may have, if it reaches its stop."""
        stop = self.stops[index]
        ends = range(len(stop), len(output) + 1) if stop else ()
        return next((end for end in ends if list(output[end - len(stop) : end]) == stop), None)

    def regex(self, index: int) -> str | None:
        """The toy grammar's is its seed."""
        grammar = self.choosings[index].grammar
        return None if grammar is None else str(grammar)
