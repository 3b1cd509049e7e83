"""Tells the checker what a network card reads and writes. It follows no stream."""

import ctypes
from functools import partial

from specdiff.harness.device.streams import sites
from specdiff.harness.device.streams.clocks import Clock, Order, Stream
from specdiff.harness.device.streams.footprints import Block
from specdiff.harness.device.streams.placement import Placement
from specdiff.harness.device.streams.races import Access, Memory
from specdiff.harness.device.streams.sites import Site


class Card:
    def __init__(self) -> None:
        self._itself = Stream(name="the transfer engine")
        self._told: tuple[Site, Clock] = sites.running(), {}
        self._registered: list[tuple[range, Memory]] = []

    def register(self, address: int, length: int) -> None:
        checker = Placement.active.checker if Placement.active else None
        every = (*checker.memories.values(), *checker.others) if checker else ()
        region = range(address, address + length)
        self._registered += [(region, memory) for memory in every if address in memory.span]

    def tell_a_peer(self) -> None:
        """A peer may write as soon as it has a message, so a later wait does not order that."""
        self._told = sites.running(), dict(Order.now.host)

    def copy(self, target: int, source: int, length: int) -> None:
        ctypes.memmove(target, source, length)
        now = sites.running(), Order.now.host
        for address, writes, (site, clock) in ((source, False, now), (target, True, self._told)):
            for region, memory in (one for one in self._registered if address in one[0]):
                (checker := memory.checker).begin(site)
                block = Block(address - memory.span.start, length)
                access = checker.access_by(self._itself, writes, block)
                checker.check(memory, access, clock, partial(_names_its_slots, len(region)))


def _names_its_slots(pool_bytes: int, access: Access) -> bool:
    """A cast of a whole pool reads slots that nothing then uses, and some are always arriving."""
    return access.writes or len(access.footprint.offsets()) < pool_bytes
