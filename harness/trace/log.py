"""A trace as it is written, and as it is stored: one line of JSON for each event."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TextIO

import msgspec

from specdiff.harness.trace.events import AnyEvent, Event


class Trace:
    def __init__(self, file: TextIO | None = None) -> None:
        """A `file` gets each event at once."""
        self._file = file
        self.events: list[Event] = []
        self.tick = -1
        self._listener: Callable[[Event], None] = lambda event: None

    def listen(self, listener: Callable[[Event], None]) -> None:
        """It gets each event at once, so that a fault stops the history where it shows."""
        self._listener = listener

    def next_tick(self) -> None:
        self.tick += 1

    def write(self, event: Event) -> None:
        event.tick = self.tick
        self.events.append(event)
        if self._file:
            print(encode([event]), end="", file=self._file, flush=True)
        self._listener(event)


def encode(events: Iterable[Event]) -> str:
    plain = msgspec.to_builtins(list(events), enc_hook=_plain)
    # msgspec's own JSON would store a NaN as null.
    return "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in plain)


def _plain(value: Any) -> object:
    """SGLang may keep a count in a tensor, or in a number of NumPy's."""
    return [value.start, value.stop] if isinstance(value, range) else value.tolist()


def decode(text: str) -> Iterator[Event]:
    for line in map(json.loads, text.splitlines()):
        yield msgspec.convert(line, AnyEvent, str_keys=True, dec_hook=lambda _, ends: range(*ends))
