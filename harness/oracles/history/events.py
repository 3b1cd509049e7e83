"""What a scheduler is seen to do. Requests are named by their index in the case."""

from typing import NamedTuple

from specdiff.reference.generation import Row


class Counters(NamedTuple):
    """What the scheduler has counted for a request."""

    committed: int
    outputs: int
    verifies: int
    correct_drafts: int
    histogram: tuple[int, ...]  # verifies by their number of correct drafts
    retractions: int
    finished: bool


class Holding(NamedTuple):
    """A request's row of the request table."""

    allocated: int
    from_cache: int  # leading slots that belong to the radix cache
    slots: list[int]  # the whole row


class Planned(NamedTuple):
    """The memory, once a tick's batch has been chosen and its slots allocated."""

    slots: range
    free: list[int]
    cached: list[int]
    holdings: dict[int, Holding]
    contents: dict[str, list[int]]  # for "target K" and so on, the digest in each slot
    counters: dict[int, Counters]


class Call(NamedTuple):
    """One forward pass of a model. A graph's padding follows the real rows."""

    draft: bool
    rows: list[Row]


class Ran(NamedTuple):
    """A batch: a prefill of each request's `spans`, or else a speculative step."""

    requests: list[int]
    spans: list[range] | None
    calls: list[Call]
    emitted: list[list[int]]  # each request's new tokens


class Settled(NamedTuple):
    """The oldest batch's result was processed."""

    before: list[Counters]
    after: list[Counters]


class Sent(NamedTuple):
    """A message to the client."""

    request: int
    tokens: list[int]
    finish: str | None  # "length", "stop" or "abort"
    reason: str = ""


class Ended(NamedTuple):
    """The scheduler went idle, or ran out of ticks."""

    limits: dict[int, int]  # max_new_tokens, as the scheduler capped it


Event = Planned | Ran | Settled | Sent | Ended
