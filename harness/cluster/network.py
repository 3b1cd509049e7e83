"""Stand-ins for ZeroMQ's sockets and Mooncake's engine. No socket is opened."""

import ctypes
from collections.abc import Sequence
from typing import NamedTuple, NoReturn, Protocol

import zmq

from specdiff.harness.cluster.calls import Mail
from specdiff.harness.cluster.processes import link
from specdiff.harness.cluster.threads import Queue
from specdiff.harness.faults import Fake, Violation

HOST = "127.0.0.1"
FIRST_PORT = 20000  # A rank's port is this plus its index.


class Card(Protocol):
    """The network card, which reaches the device's memory."""

    def register(self, address: int, length: int) -> None: ...
    def tell_a_peer(self) -> None: ...
    def copy(self, target: int, source: int, length: int) -> None: ...


class Frames(NamedTuple):
    parts: list[bytes]


class Write(NamedTuple):
    address: int
    data: bytes


def own_port() -> int:
    return FIRST_PORT + link().place.index


def _rank_at(endpoint: str) -> int:
    return int(endpoint.rpartition(":")[2]) - FIRST_PORT


class Socket(Fake):
    card: Card  # this rank's

    def __init__(self, kind: int = zmq.PULL) -> None:
        self.inbox = Queue()

    def connect(self, endpoint: str) -> None:
        self._to = _rank_at(endpoint)

    def send_multipart(self, parts: Sequence[bytes], *flags: int) -> None:
        self.card.tell_a_peer()
        link().call(Mail(self._to, Frames(list(map(bytes, parts)))))

    def recv_multipart(self) -> list[bytes]:
        return self.inbox.get()  # type: ignore[no-any-return]

    def get_monitor_socket(self, events: int) -> "Monitor":
        return Monitor()

    def setsockopt(self, *option: object) -> None:
        pass

    def close(self, linger: int = 0) -> None:
        pass


class Monitor(Fake):
    """No peer ever disconnects."""

    def recv_multipart(self, flags: int) -> NoReturn:
        raise zmq.Again


class Context(Fake):
    socket = Socket

    def set(self, *option: object) -> None:
        pass


class TransferEngine(Fake):
    """Like an RDMA card, it reads and writes only memory that has been registered with it."""

    def __init__(self, failing_write: int | None, card: Card) -> None:
        self._regions, self._card = list[range](), card
        self._failing_write, self.writes, self.has_failed = failing_write, 0, False
        self.stray: Violation | None = None  # SGLang would take an exception for a failed write.

    def initialize(self, *settings: str) -> int:
        return 0

    def get_rpc_port(self) -> int:
        return own_port()

    def register_memory(self, address: int, length: int) -> int:
        self._regions.append(range(address, address + length))
        self._card.register(address, length)
        return 0

    def batch_register_memory(self, addresses: Sequence[int], lengths: Sequence[int]) -> int:
        return sum(map(self.register_memory, addresses, lengths))

    def batch_transfer_sync_write(
        self, session: str, sources: Sequence[int], targets: Sequence[int], lengths: Sequence[int]
    ) -> int:
        """One that fails has written the first half of its blocks."""
        blocks = list(zip(sources, targets, lengths, strict=True))
        fails, self.writes = self.writes == self._failing_write, self.writes + 1
        self.has_failed |= fails
        for source, target, length in blocks[: len(blocks) // 2] if fails else blocks:
            if self._holds("reads", source, length):
                data = ctypes.create_string_buffer(int(length))
                self._card.copy(ctypes.addressof(data), int(source), len(data))
                link().call(Mail(_rank_at(session), Write(int(target), data.raw)))
        return -fails

    def transfer_sync_write(self, session: str, source: int, target: int, length: int) -> int:
        return self.batch_transfer_sync_write(session, [source], [target], [length])

    def take(self, write: Write) -> None:
        if self._holds("writes", write.address, len(write.data)):
            data = ctypes.create_string_buffer(write.data)
            self._card.copy(write.address, ctypes.addressof(data), len(write.data))

    def _holds(self, does: str, address: int, length: int) -> bool:
        ends = int(address), int(address + length - 1)
        if not length or any(all(end in region for end in ends) for region in self._regions):
            return True
        message = f"a transfer {does} {length} bytes that lie in no one registered buffer"
        self.stray = self.stray or Violation("bounds", f"a transfer {does} out of bounds", message)
        return False
