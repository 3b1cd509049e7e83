"""Forks a history's ranks. The calling process is the first, and also runs the coordinator."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NoReturn, TypeVar

from specdiff.cases.layout import Place
from specdiff.harness.cluster.calls import Abandoned, Call, Disagreement, Finished, Waiting
from specdiff.harness.cluster.coordinator import Coordinator
from specdiff.harness.faults import Violation

T = TypeVar("T")
ORACLE = "ranks"


class Died(BaseException):
    def __init__(self, place: Place, exit_code: int) -> None:
        self.place, self.exit_code = place, exit_code


class Link:
    """A rank's way to the others."""

    now: "Link | None" = None  # this process's

    def __init__(self, place: Place, places: Sequence[Place]) -> None:
        self.place, self.places = place, places

    def call(self, call: Call) -> Any:
        answer = self._answer_to(call)
        if isinstance(answer, Disagreement):
            raise Violation(ORACLE, *answer)
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def _answer_to(self, call: Call) -> object:
        raise NotImplementedError


def link() -> Link:
    assert Link.now
    return Link.now


@contextmanager
def alone() -> Iterator[None]:
    """Inside it, this process starts servers of one rank."""
    own, Link.now = Link.now, None
    try:
        yield
    finally:
        Link.now = own


class _Peer(Link):
    def __init__(self, place: Place, places: Sequence[Place], pipe: Connection) -> None:
        super().__init__(place, places)
        self._pipe = pipe

    def _answer_to(self, call: Call) -> object:
        try:
            self._pipe.send(call)
            return self._pipe.recv() if isinstance(call, Waiting) else None
        except (EOFError, OSError):  # The first rank is gone.
            os._exit(1)


class _First(Link):
    """It hears the running ranks in the order of their indices, whichever is quicker."""

    def __init__(self, places: Sequence[Place]) -> None:
        super().__init__(places[0], places)
        self.coordinator = Coordinator(places)
        self.pipes: dict[int, Connection] = {}
        self.pids: dict[int, int] = {}

    def _answer_to(self, call: Call) -> object:
        coordinator = self.coordinator
        self._handle(0, call)
        while not any(end.failed for end in coordinator.finished.values()):
            if 0 in coordinator.running or not coordinator.running:
                return coordinator.answers.pop(0, None)
            rank = coordinator.running[0]
            self._handle(rank, self._heard(rank))
        return Abandoned()

    def _handle(self, rank: int, call: Call) -> None:
        self.coordinator.handle(rank, call)
        answers = self.coordinator.answers
        for peer in answers.keys() - {0}:
            with suppress(BrokenPipeError):  # Its death shows when it is next heard.
                self.pipes[peer].send(answers.pop(peer))

    def _heard(self, rank: int) -> Any:
        try:
            return self.pipes[rank].recv()
        except (EOFError, ConnectionResetError):
            status = os.waitpid(self.pids.pop(rank), 0)[1]
            raise Died(self.places[rank], os.waitstatus_to_exitcode(status)) from None


def play_ranks(
    places: Sequence[Place], play: Callable[[Place], T], failed: Callable[[T], bool]
) -> dict[int, T]:
    """Each rank's result, in the order in which they came. The first failure ends the others."""
    first = Link.now = _First(places)
    sys.stdout.flush()
    try:
        for place in places[1:]:
            first.pipes[place.index], theirs = Pipe()
            if not (pid := os.fork()):
                for pipe in first.pipes.values():
                    pipe.close()
                _play_as_peer(_Peer(place, places, theirs), play, failed)
            first.pids[place.index] = pid
            theirs.close()
        first.call(Finished(result := play(places[0]), failed(result)))
    except Abandoned:
        pass
    finally:
        Link.now = None
        for pid in first.pids.values():
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        for pipe in first.pipes.values():
            pipe.close()
    return {rank: end.result for rank, end in first.coordinator.finished.items()}  # type: ignore[misc]


def _play_as_peer(peer: _Peer, play: Callable[[Place], T], failed: Callable[[T], bool]) -> NoReturn:
    gc.freeze()  # Ending an inherited object may wait for a thread, and a fork has none.
    try:
        Link.now = peer
        result = play(peer.place)
        sys.stdout.flush()
        peer.call(Finished(result, failed(result)))
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
