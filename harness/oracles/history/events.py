"""What a scheduler is seen to do. Requests are named by their index in the case."""

from dataclasses import dataclass

from specdiff.reference.generation import Row


@dataclass(frozen=True)
class Counters:
    """What the scheduler has counted for a request."""

    committed: int
    outputs: int
    verifies: int
    correct_drafts: int
    histogram: tuple[int, ...]  # verifies by their number of correct drafts
    retractions: int
    finished: bool


@dataclass(frozen=True)
class Holding:
    """A request's row of the request table."""

    allocated: int
    from_cache: int  # leading slots that belong to the radix cache
    slots: list[int]  # the whole row


@dataclass(frozen=True)
class Planned:
    """The memory, once a tick's batch has been chosen and its slots allocated."""

    slots: range
    free: list[int]
    cached: list[int]
    holdings: dict[int, Holding]
    contents: dict[str, list[int]]  # for "target K" and so on, the digest in each slot
    counters: dict[int, Counters]


@dataclass(frozen=True)
class Call:
    """One forward pass of a model. A graph's padding follows the real rows."""

    draft: bool
    rows: list[Row]


@dataclass(frozen=True)
class Ran:
    """A batch: a prefill of each request's `spans`, or else a speculative step."""

    requests: list[int]
    spans: list[range] | None
    calls: list[Call]
    emitted: list[list[int]]  # each request's new tokens


@dataclass(frozen=True)
class Settled:
    """The oldest batch's result was processed."""

    before: list[Counters]
    after: list[Counters]


@dataclass(frozen=True)
class Sent:
    """A message to the client."""

    request: int
    tokens: list[int]
    finish: str | None  # "length", "stop" or "abort"
    reason: str = ""


@dataclass(frozen=True)
class Ended:
    """The scheduler went idle, or ran out of ticks."""

    limits: dict[int, int]  # max_new_tokens, as the scheduler capped it


Event = Planned | Ran | Settled | Sent | Ended
