"""Threads that run only when they are given a turn, so that a seed decides their order."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, NoReturn

from specdiff.harness.faults import Fake

ACTS_FOR_CODE_UNDER_TEST = True


class WouldWait(BaseException):
    """Ends a thread's turn. No handler of exceptions catches it."""


class Thread(Fake):
    """Each turn calls its target anew, which suits a loop that keeps nothing between items."""

    started: ClassVar[list["Thread"]] = []

    def __init__(self, target: Callable[..., object], args: tuple[Any, ...] = (), **_: Any) -> None:
        self._run = partial(target, *args)

    def start(self) -> None:
        self.started.append(self)

    def take_a_turn(self) -> None:
        with suppress(WouldWait):
            self._run()


class Queue(Fake):
    """It gives a thread one item in a turn, if it is `slow`."""

    made: ClassVar[list["Queue"]] = []
    slow: ClassVar[bool] = False

    def __init__(self) -> None:
        self.items, self._gave = deque[Any](), False
        self.made.append(self)

    def put(self, item: object) -> None:
        self.items.append(item)

    def get(self) -> Any:
        gave, self._gave = self._gave, False
        if not self.items or (gave and self.slow):
            raise WouldWait
        self._gave = True
        return self.items.popleft()


class NeverSet(Fake):
    """An event, for threads that only wake up by the clock."""

    def wait(self, timeout: float | None = None) -> NoReturn:
        raise WouldWait

    def is_set(self) -> bool:
        return False


class Executor(Fake):
    """Runs each task at once."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def submit(self, task: Callable[..., object], *args: object, **kwargs: object) -> Future[Any]:
        (future := Future[Any]()).set_result(task(*args, **kwargs))
        return future
