"""Plays an emulated history on virtual streams, and writes each race to the trace."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from specdiff.harness.device.streams import sites
from specdiff.harness.device.streams.clocks import Order
from specdiff.harness.device.streams.delaying import Delay
from specdiff.harness.device.streams.placement import Placement
from specdiff.harness.device.streams.races import Access, Checker, Race
from specdiff.harness.device.streams.sites import Site
from specdiff.harness.device.streams.tags import is_on_device, tag_of
from specdiff.harness.faults import HarnessFault
from specdiff.harness.hooks import Function, installed, wrap
from specdiff.harness.sglang_adapter.cuda_branches import is_told_of_cuda
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.record import SCHEDULER
from specdiff.harness.trace import events

MOST_WRITTEN, MOST_KEPT = 8, 1024  # of one history's races


@dataclass
class Watch:
    """What the last history showed."""

    races: list[Race] = field(default_factory=list)
    written: set[tuple[Site, Site]] = field(default_factory=set)  # their pairs of lines
    to_delay: list[Race] = field(default_factory=list)  # in the next history
    delay: Delay | None = None

    def delay_the_late_stream(self) -> None:
        late = self.races[0].first.stream
        self.to_delay = [race for race in self.races if race.first.stream is late]


watch = Watch()


@contextmanager
def virtual_streams() -> Iterator[set[Site]]:
    """Gives the lines whose calls of torch have made the host wait."""
    checker = Checker(_report, lambda: current.trace.tick)
    watch.delay = Delay(watch.to_delay, checker) if watch.to_delay else None
    watch.races, watch.written, watch.to_delay = [], set(), []
    checker.before_step = watch.delay.before_step if watch.delay else None
    Order.now = checker.order
    with ExitStack() as undo, Placement(checker, is_told_of_cuda) as Placement.active:
        undo.callback(_forget)
        undo.enter_context(installed([_watching]))
        yield checker.order.implicit_waits


def _forget() -> None:
    Placement.active, Order.now = None, Order()


@wrap(f"{SCHEDULER}.run_event_loop", must_run=True)
def _watching(run: Function, scheduler: Any) -> None:
    assert Placement.active
    checker = Placement.active.checker
    if not is_on_device(tag_of(scheduler.req_to_token_pool.req_to_token)):
        raise HarnessFault("specdiff cannot tell this SGLang's device from its host")
    gc.disable()  # When a cycle is freed would depend on the cases before.
    checker.watching = True
    try:
        run(scheduler)
    finally:
        checker.watching = False
        gc.enable()


def _report(race: Race) -> None:
    lines = race.first.step[0], race.second.step[0]
    if len(watch.races) < MOST_KEPT:
        watch.races.append(race)
    if len(watch.written) < MOST_WRITTEN and lines not in watch.written:
        watch.written.add(lines)
        made = race.made[0]
        wait, record = map(sites.place, race.last_wait) if race.last_wait else ("", "")
        buffer = sites.assigned_name(made), sites.place(made), race.pinned, len(race.offsets)
        accesses = _described(race.first), _described(race.second)
        freed, stream = race.values is None, accesses[1].stream
        current.write(events.Raced(*buffer, *accesses, freed, wait, record, stream=stream))


def _described(access: Access) -> events.Access:
    path, line, function = access.step[0]
    file = "sglang/" + path.rpartition("/sglang/")[2]
    stream = str(access.stream or "the host")
    return events.Access(stream, access.writes, file, line, function, access.tick)
