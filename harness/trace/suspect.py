"""What an oracle has found to be wrong, so that a second run can find the line that made it so."""

from typing import Literal

import msgspec

from specdiff.harness.trace.events import Buffer
from specdiff.reference.rows import Row

# What the scheduler keeps: a slot's contents, its owners or its SWA slot; a recurrent state; and a
# request's counters, slots or output.
Kept = Literal["contents", "owners", "window", "state", "counters", "holding", "output"]
# A field of a model's row, a token that a batch emitted, or a batch as a whole.
Passing = Literal["token", "position", "hidden", "seen", "emitted", "batch"]


class Suspect(msgspec.Struct, frozen=True):
    kind: Kept | Passing | Literal["race", "end"]  # the last for what only a whole history shows
    request: int = -1
    slot: int = -1
    buffer: Buffer | None = None
    position: int = -1  # of the token that the slot is for
    row: Row | None = None
    field: str = ""  # of the counters, the output or the state
    wrong: int = 0
    right: int = 0
    tick: int = -1  # at which it was seen
