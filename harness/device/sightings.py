"""Notes what really ran in a case: which attention kernels, under which backend, and how."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import FrameType
from typing import Any, NamedTuple


class Sighting(NamedTuple):
    """A kernel's launch or, with no kernel, a call of a model."""

    mode: str  # the name of SGLang's ForwardMode
    kernel: str = ""
    classes: tuple[str, ...] = ()  # the launching backend's class, and then its bases
    replayed: bool = False


# A block draft runs in the mode of a verify too, so the target's own is noted under this name.
TARGETS_VERIFY = "the target's verify"
FUSED_KDA_VERIFY = "KDA's fused verify"

_seen: set[Sighting] = set()
_launching = False


@contextmanager
def watching() -> Iterator[set[Sighting]]:
    """Collects the sightings made inside the block. An enclosing collector does not get them."""
    global _seen
    outer, _seen = _seen, set()
    try:
        yield _seen
    finally:
        _seen = outer


def forget_sightings() -> None:
    _seen.clear()


def note_model_call(mode: str) -> None:
    _seen.add(Sighting(mode))


def note_replay(captured: Iterable[Sighting]) -> None:
    """Notes a graph's captured sightings as replayed, since a replay runs no Python."""
    _seen.update(sighting._replace(replayed=True) for sighting in captured)


def note_launch(kernel: str) -> None:
    """Notes a kernel's launch, if an attention backend made it for a batch."""
    if _launching:  # What a library calls in turn is its own affair.
        return
    frame: FrameType | None = sys._getframe(1)
    while frame:
        code = frame.f_code
        parameters = {*code.co_varnames[: code.co_argcount]}
        if code.co_name.startswith("forward") and {"self", "forward_batch"} <= parameters:
            classes = tuple(kind.__name__ for kind in type(frame.f_locals["self"]).__mro__)
            if "AttentionBackend" in classes:
                mode = frame.f_locals["forward_batch"].forward_mode.name
                _seen.add(Sighting(mode, kernel, classes))
                return
        frame = frame.f_back


def witnessed(kernel: str, function: Callable[..., Any]) -> Callable[..., Any]:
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
