"""Where a case's time goes, by sampling: a tracing profiler would slow the small calls most."""

import signal
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

INTERVAL_SECONDS = 0.0007
SGLANG, STAND_INS = "SGLang", "stand-in kernels"
# The wrappers that stand between SGLang and a kernel.
_WRAPPERS = ("tapped.<locals>.call", "recorded.<locals>.launch")


@contextmanager
def sampling() -> Iterator[dict[str, float]]:
    """Seconds by owner: SGLang, the stand-ins, or a module of specdiff's."""
    seconds: dict[str, float] = defaultdict(float)
    last = time.perf_counter()

    def sample(number: int, frame: FrameType | None) -> None:
        nonlocal last
        # A signal waits for a long torch call to return, so each sample has its own weight.
        seconds[_owner(frame)] += time.perf_counter() - last
        last = time.perf_counter()

    before = signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, INTERVAL_SECONDS, INTERVAL_SECONDS)
    try:
        yield seconds
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def _owner(frame: FrameType | None) -> str:
    """Who is running in this frame. A library or a kernel counts for its caller."""
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("sglang."):
            return SGLANG
        passes_on = module == __name__ or frame.f_code.co_qualname in _WRAPPERS
        if module.startswith("specdiff.") and not passes_on:
            name = module.removeprefix("specdiff.").removeprefix("harness.")
            return STAND_INS if name.startswith("kernels.") else name
        frame = frame.f_back
    return "other"
