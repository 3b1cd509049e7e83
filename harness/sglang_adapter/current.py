"""The case that is running, through which hooks reach its trace and its other state."""

from dataclasses import dataclass, field
from typing import Any

from specdiff.cases.case import Case
from specdiff.cases.layout import Place
from specdiff.harness.cluster.processes import Link
from specdiff.harness.trace.events import Event, Seen
from specdiff.harness.trace.log import Trace


@dataclass
class Current:
    case: Case = field(init=False)
    trace: Trace = field(default_factory=Trace)
    history: Any = None  # the driver's `History`, while one is played
    _seen: set[str] = field(default_factory=set)

    def begin(self, case: Case, trace: Trace) -> None:
        self.case, self.trace, self.history, self._seen = case, trace, None, set()

    @property
    def place(self) -> Place:
        return Link.now.place if Link.now else Place(self.case)

    def play(self, history: object) -> None:
        self.history = history

    def write(self, event: Event) -> None:
        if Link.now:
            event.node, event.rank = Link.now.place.node, Link.now.place.rank
        self.trace.write(event)

    def saw(self, feature: str) -> None:
        if feature not in self._seen:
            self._seen.add(feature)
            self.write(Seen(feature))


current = Current()
