"""Streams and events, with the vector clocks that say what each has waited for."""

from collections.abc import Callable
from typing import Any

import torch

from specdiff.harness.device.streams import sites
from specdiff.harness.device.streams.sites import Site

Clock = dict["Stream", int]  # for each stream, the last of its epochs that is known to be over
DEVICE = torch.device("cuda", 0)


class Order:
    """What has waited for what. Each event that a stream records ends an epoch of it."""

    now: "Order"

    def __init__(self, before_host_waits: Callable[[], None] = lambda: None) -> None:
        self.host: Clock = {}
        self.implicit_waits: set[Site] = set()  # of the host: those that no `synchronize` shows
        self.waits: dict[tuple[Stream | None, Stream], tuple[Site, Site]] = {}  # wait, and record
        self._clocks: dict[Stream, Clock] = {}
        self._before_host_waits = before_host_waits
        self.select(Stream(name="the default stream"))

    def select(self, stream: "Stream") -> None:
        self.stream, self.clock = stream, self.clock_of(stream)

    def clock_of(self, stream: "Stream") -> Clock:
        if stream not in self._clocks:
            self._clocks[stream] = self.host | {stream: 1}
        return self._clocks[stream]

    def record(self, stream: "Stream") -> Clock:
        ended = self.clock_of(stream).copy()
        self._clocks[stream][stream] += 1
        return ended

    def wait(self, waiter: "Stream | None", ended: Clock) -> None:
        """Once the host has waited, so has all that it launches afterwards."""
        if not waiter:
            self._before_host_waits()
        for clock in [self.clock_of(waiter)] if waiter else [self.host, *self._clocks.values()]:
            for stream, epoch in ended.items():
                if epoch > clock.get(stream, 0):
                    clock[stream] = epoch

    def wait_for_all(self) -> None:
        for stream in list(self._clocks):
            self.wait(None, self.record(stream))


class Stream:
    device = DEVICE

    def __init__(self, *args: object, name: str = "", **kwargs: object) -> None:
        self.cuda_stream, self._name, self._made = id(self), name, sites.running()

    def __str__(self) -> str:
        name = self._name or sites.assigned_name(self._made).lstrip("_")
        return (
            name
            if name not in ("", "stream")
            else f"the stream of {self._made.function.rpartition('.')[2]}"
        )

    def record_event(self, event: "Event | None" = None) -> "Event":
        (event := event or Event()).record(self)
        return event

    def wait_event(self, event: "Event") -> None:
        event.wait(self)

    def wait_stream(self, other: "Stream") -> None:
        other.record_event().wait(self)

    def query(self) -> bool:
        return self.record_event().query()

    @property
    def synchronize(self) -> Callable[[], None]:
        return lambda: self.record_event().synchronize()

    @synchronize.setter
    def synchronize(self, nothing: object) -> None:
        """On a CPU, SGLang replaces it with a function that does nothing."""


class Event:
    # While a graph is captured, this takes what each of its replays has to do.
    capturing: Callable[[Callable[[], None]], None] | None = None

    def __init__(self, *args: object, external: bool = False, **kwargs: object) -> None:
        self._external = external
        self._recorded: tuple[Order, Stream, Clock, Site] | None = None

    def record(self, stream: Stream | None = None) -> None:
        site = sites.running()
        if not Event.capturing:
            self._record(stream or Order.now.stream, site)
        elif self._external:  # The others only order the branches of the graph.
            Event.capturing(lambda: self._record(Order.now.stream, site))

    def _record(self, stream: Stream, site: Site) -> None:
        self._recorded = Order.now, stream, Order.now.record(stream), site

    def wait(self, stream: Stream | None = None) -> None:
        site = sites.running()
        if not Event.capturing:
            self._make_wait(stream or Order.now.stream, site)
        elif self._external:
            Event.capturing(lambda: self._make_wait(Order.now.stream, site))

    def synchronize(self) -> None:
        self._make_wait(None, sites.running())

    def query(self) -> bool:
        """All work has run, and whoever is told so may rely on it."""
        Order.now.implicit_waits.add(sites.running())
        self.synchronize()
        return True

    def elapsed_time(self, end: "Event") -> float:
        return 1.0

    def _make_wait(self, waiter: Stream | None, site: Site) -> None:
        # A module may have kept the event from an earlier server.
        if self._recorded and self._recorded[0] is Order.now:
            order, source, ended, recorded = self._recorded
            order.wait(waiter, ended)
            order.waits[waiter, source] = site, recorded


class StreamContext:
    def __init__(self, stream: Stream | None) -> None:
        self.stream, self._outer = stream, list[Stream]()

    def __enter__(self) -> None:
        self._outer.append(Order.now.stream)
        Order.now.select(self.stream or Order.now.stream)

    def __exit__(self, *exception: object) -> None:
        Order.now.select(self._outer.pop())


# What `torch.cuda` has, by name.
MODULE: dict[str, Any] = {
    "Stream": Stream,
    "Event": Event,
    "StreamContext": StreamContext,
    "stream": StreamContext,
    "current_stream": lambda device=None: Order.now.stream,
    "synchronize": lambda device=None: Order.now.wait_for_all(),
}
Order.now = Order()
