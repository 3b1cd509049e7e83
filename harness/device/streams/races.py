"""Keeps each storage's accesses, and finds two that overlap though nothing orders them."""

import ctypes
import weakref
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from specdiff.harness.device.streams import sites
from specdiff.harness.device.streams.clocks import Clock, Order, Stream
from specdiff.harness.device.streams.footprints import Footprint, Offsets, View, common_bytes
from specdiff.harness.device.streams.sites import Site

Step = tuple[Site, int]  # an operation: its line, and how many that line has run


class Access(NamedTuple):
    stream: Stream | None  # None for the host
    epoch: int
    writes: bool
    footprint: Footprint
    step: Step
    tick: int


class Memory:
    """A storage on the device or in pinned memory, which owns this record and so outlives it."""

    def __init__(self, checker: "Checker", tensor: Tensor, *, pinned: bool) -> None:
        storage = tensor.untyped_storage()
        self.checker, self.pinned, self.made = checker, pinned, checker.step
        self.home = checker.order.stream
        self.recorded: set[Stream] = set()  # by `record_stream`
        self.accesses: dict[Stream, list[Access]] = {}
        self.exported: Step | None = None  # to NumPy, whose writes torch does not see
        self.storage = weakref.ref(storage)

    @property
    def span(self) -> range:
        storage = self.storage()
        start = 0 if storage is None else storage.data_ptr()
        return range(start, start if storage is None else start + storage.nbytes())

    def contents(self) -> NDArray[np.uint8]:
        whole = (ctypes.c_uint8 * len(self.span)).from_address(self.span.start)
        return np.frombuffer(memoryview(whole), np.uint8)

    def __del__(self) -> None:
        # The allocator of pinned memory waits for its copies by itself.
        if not self.pinned and self.accesses.keys() - {self.home}:
            self.checker.freed(self)


@dataclass(frozen=True)
class Race:
    made: Step  # the storage's allocation
    pinned: bool
    first: Access
    second: Access
    offsets: Offsets
    values: NDArray[np.uint8] | None  # there after the second; None if the storage was freed
    last_wait: tuple[Site, Site] | None  # of the second's stream for the first's, and its event


class _Upload(NamedTuple):
    memory: Memory
    copy: Access
    offsets: Offsets
    sent: NDArray[np.uint8]
    storage: object  # kept, to be compared after its owner has dropped it


class Checker:
    """Operations call `begin`, run, and then tell what they touched."""

    def __init__(self, report: Callable[[Race], None], tick: Callable[[], int]) -> None:
        self.order = Order(self._check_uploads)
        self.watching = False  # Nothing races before the scheduler's loop starts.
        self.step: Step = sites.running(), 0
        self.before_step: Callable[[Step | None], None] | None = None
        self.memories: weakref.WeakValueDictionary[Step, Memory] = weakref.WeakValueDictionary()
        self.others: weakref.WeakSet[Memory] = weakref.WeakSet()
        self._report, self._tick, self._steps = report, tick, defaultdict[Site, int](int)
        self._freed: dict[Stream, list[tuple[Step, Access]]] = {}
        self._uploads: list[_Upload] = []

    def begin(self, site: Site) -> None:
        self._steps[site] = count = self._steps[site] + 1
        self.step = site, count
        if self.before_step:
            self.before_step(self.step)

    def allocated(self, tensor: Tensor, *, pinned: bool = False) -> Memory:
        memory = Memory(self, tensor, pinned=pinned)
        if self.memories.setdefault(self.step, memory) is not memory:
            self.others.add(memory)
        if not pinned and tensor.numel() and (freed := self._freed.pop(self.order.stream, None)):
            self._check_reuse(freed, View(tensor))
        return memory

    def touch(self, memory: Memory, writes: bool, footprint: Footprint) -> None:
        """The current stream reads or writes."""
        stream, clock = self.order.stream, self.order.clock
        if memory.checker is not self:  # A module has kept it from an earlier server.
            memory.checker, memory.home, memory.accesses = self, stream, {}
        access = Access(stream, clock[stream], writes, footprint, self.step, self._tick())
        own = memory.accesses.setdefault(stream, [])
        if len(memory.accesses) > 1:
            self.check(memory, access, clock)
        if own and own[-1].epoch <= self.order.host.get(stream, 0):
            own.clear()
        own.append(access)
        if memory.exported and not writes:
            offsets = footprint.offsets()
            sent = memory.contents()[offsets]
            self._uploads.append(_Upload(memory, access, offsets, sent, memory.storage()))

    def touch_from_host(self, memory: Memory, writes: bool, footprint: Footprint) -> None:
        """It need not be kept, since all that is launched later comes after it."""
        if memory.accesses and memory.checker is self:
            self.check(memory, self.access_by(None, writes, footprint), self.order.host)

    def access_by(self, agent: Stream | None, writes: bool, footprint: Footprint) -> Access:
        """An access of the host, or of something else that runs on no stream."""
        return Access(agent, 0, writes, footprint, self.step, self._tick())

    def make_host_wait(self) -> None:
        self.order.implicit_waits.add(self.step[0])
        self.order.stream.synchronize()

    def freed(self, memory: Memory) -> None:
        """The allocator may hand it out again at once, on the stream that it was made on."""
        for stream, accesses in memory.accesses.items():
            if self.watching and stream is not memory.home and stream not in memory.recorded:
                pending = self._freed.setdefault(memory.home, [])
                pending.extend((memory.made, access) for access in reversed(accesses))

    def check(
        self, memory: Memory, access: Access, clock: Clock, counts: Callable[[Access], bool] = bool
    ) -> None:
        """Reports its races with the earlier accesses that `clock` is not past."""
        for stream, accesses in memory.accesses.items():
            over = clock.get(stream, 0)
            for earlier in reversed(accesses):
                if earlier.epoch <= over:
                    break
                if (access.writes or earlier.writes) and counts(earlier):
                    offsets = common_bytes(access.footprint, earlier.footprint)
                    self._raced(memory, earlier, access, offsets)

    def _raced(self, memory: Memory, first: Access, second: Access, offsets: Offsets) -> None:
        if len(offsets):
            values, wait = memory.contents()[offsets], self._last_wait(first, second)
            self._report(Race(memory.made, memory.pinned, first, second, offsets, values, wait))

    def _check_reuse(self, freed: list[tuple[Step, Access]], new: Footprint) -> None:
        stream, clock = self.order.stream, self.order.clock
        taken = Access(stream, clock[stream], True, new, self.step, self._tick())
        for made, access in freed:
            assert access.stream
            is_over = access.epoch <= clock.get(access.stream, 0)
            if not is_over and len(offsets := access.footprint.offsets()):
                wait = self._last_wait(access, taken)
                self._report(Race(made, False, access, taken, offsets, None, wait))

    def _check_uploads(self) -> None:
        """Pinned memory that has changed under a copy was written through NumPy."""
        pending, self._uploads = self._uploads, []
        for upload in pending:
            memory, copy, offsets, before, _ = upload
            assert copy.stream
            assert memory.exported
            if copy.epoch <= self.order.host.get(copy.stream, 0):
                continue
            changed = offsets[memory.contents()[offsets] != before]
            write = Access(None, 0, True, copy.footprint, memory.exported, self._tick())
            self._raced(memory, copy, write, changed)
            self._uploads += [] if len(changed) else [upload]

    def _last_wait(self, first: Access, second: Access) -> tuple[Site, Site] | None:
        assert first.stream
        return self.order.waits.get((second.stream, first.stream))
