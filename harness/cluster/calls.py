"""What a rank asks of the coordinator. Ranks are named by the index of their process."""

from typing import NamedTuple

Group = tuple[str, tuple[int, ...]]  # its name and its members
Channel = tuple[str, int, int, int]  # a group's name, the sender, the receiver and the tag


class Exchange(NamedTuple):
    """A collective. Its answer is each member's `data`."""

    group: Group
    what: str  # its kind and size, on which the members must agree
    site: str
    data: object


class Send(NamedTuple):
    channel: Channel
    what: str
    site: str
    data: bytes


class Expect(NamedTuple):
    """The receiver is ready for one more message."""

    channel: Channel


class AwaitReceiver(NamedTuple):
    channel: Channel
    number: int
    site: str


class Receive(NamedTuple):
    channel: Channel
    number: int
    what: str
    site: str


class Mail(NamedTuple):
    """Delivered, in order, as the receiver's next tick begins."""

    to: int
    data: object


class ClockJump(NamedTuple):
    """Mail from the coordinator itself, once every rank is idle."""

    seconds: float  # since the start


class Tick(NamedTuple):
    """Asks for a turn of the scheduler's loop. Its answer is the rank's mail."""

    busy: bool  # in the last one
    is_last: bool


class Finished(NamedTuple):
    result: object
    failed: bool


Waiting = Exchange | AwaitReceiver | Receive | Tick  # These have an answer.
Call = Waiting | Send | Expect | Mail | Finished


class Idle(BaseException):
    """The answer to each rank's last call, once none has anything left to do."""


class Abandoned(BaseException):
    """Another rank has failed."""


class Disagreement(NamedTuple):
    """The answer to the rank that is to report it."""

    cause: str
    message: str
