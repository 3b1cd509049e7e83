"""Notes what really ran in a case: which attention kernels, under which backend, and how."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import FrameType
from typing import Any

from specdiff.harness.trace.events import Launched

# A block draft runs in the mode of a verify too, so the target's own is noted under this name.
TARGETS_VERIFY = "the target's verify"

_seen: set[Launched] = set()
_launching = False


@contextmanager
def watching() -> Iterator[set[Launched]]:
    """Collects the launches made inside the block. An enclosing collector does not get them."""
    global _seen
    outer, _seen = _seen, set()
    try:
        yield _seen
    finally:
        _seen = outer


def forget_launches() -> None:
    _seen.clear()


def note_model_call(mode: str) -> None:
    _seen.add(Launched(mode))


def note_replay(captured: Iterable[Launched]) -> None:
    """Notes a graph's captured launches as replayed, since a replay runs no Python."""
    _seen.update(launch._replace(replayed=True) for launch in captured)


def note_launch(kernel: str) -> None:
    """Notes a kernel's launch, if an attention backend made it for a batch."""
    if _launching:  # Ignore nested launches.
        return
    frame: FrameType | None = sys._getframe(1)
    while frame:
        code = frame.f_code
        parameters = {*code.co_varnames[: code.co_argcount]}
        if code.co_name.startswith("forward") and {"self", "forward_batch"} <= parameters:
            classes = tuple(kind.__name__ for kind in type(frame.f_locals["self"]).__mro__)
            if "AttentionBackend" in classes:
                mode = frame.f_locals["forward_batch"].forward_mode.name
                _seen.add(Launched(mode, kernel, classes))
                return
        frame = frame.f_back


def recorded(kernel: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def launch(*args: Any, **kwargs: Any) -> Any:
        global _launching
        note_launch(kernel)
        outer, _launching = _launching, True
        try:
            return function(*args, **kwargs)
        finally:
            _launching = outer

    return launch
