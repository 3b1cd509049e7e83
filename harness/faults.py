"""Who is to blame for an exception: the code under test, or specdiff."""

import math
import re
import sys
import traceback
from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType, SimpleNamespace

from specdiff.harness.trace.events import Overran
from specdiff.harness.trace.suspect import Suspect
from specdiff.reports.records import Origin, SeenKeys

REFUSAL = "refusal"  # the name of an oracle
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class Violation(Exception):
    """The code under test did something wrong. `cause` is alike for failures of one kind.

    `excess` is how many times a numeric error exceeds its bound.
    """

    def __init__(
        self,
        oracle: str,
        cause: str,
        message: str,
        keys: SeenKeys | None = None,
        excess: float = math.inf,
        *,
        suspect: Suspect | None = None,
        origins: list[Origin] | None = None,
    ) -> None:
        super().__init__(message)
        self.oracle, self.cause, self.keys, self.excess = oracle, cause, keys, excess
        self.suspect, self.origins = suspect, origins or []


class HarnessFault(Exception):
    """specdiff cannot judge this call, for instance because a stand-in does not model it."""


class Refused(Violation):
    """SGLang turned away a server or a request, or left a graph unused."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(REFUSAL, cause, message)


class Fake:
    """Base of the objects that stand in for SGLang's: what they lack is specdiff's fault."""


class Stub(SimpleNamespace, Fake):
    """A Fake that has only the attributes that it is given."""


def overrun_violation(overrun: Overran) -> Violation:
    side = "past the end" if overrun.after else "before the start"
    message = f"something wrote {side} of the {list(overrun.shape)} buffer made in {overrun.site}"
    return Violation("bounds", f"write outside a buffer of {overrun.site}", message)


def is_device_fault(error: BaseException) -> bool:
    """Whether the CUDA context is lost. Such errors surface in whichever call syncs next."""
    text = str(error).lower()
    signs = ("device-side assert", "illegal memory access", "illegal instruction")
    return any(sign in text for sign in (*signs, "misaligned address", "launch failure"))


def describe(error: BaseException) -> str:
    text = " ".join(_COLOURS.sub("", str(error)).split())
    if len(text) > 400:  # Compilers quote the source first, and give the reason last.
        text = f"{text[:100]} ... {text[-250:]}"
    return f"{type(error).__name__}: {text}"


@contextmanager
def under_test() -> Iterator[None]:
    """Turns an exception from the code under test into a Violation, which fails the case."""
    try:
        yield
    except (Violation, HarnessFault, BdbQuit):
        raise
    except Exception as error:
        if is_device_fault(error) or "OutOfMemory" in type(error).__name__:
            raise
        if isinstance(error, AttributeError) and isinstance(error.obj, Fake):
            raise HarnessFault(f"SGLang wants more than specdiff provides: {error}") from error
        if isinstance(error, ModuleNotFoundError):
            raise HarnessFault(f"SGLang imports {error.name}, which is not installed") from error
        if raised_by_specdiff(error):
            raise  # Our own lines between two of SGLang's calls.
        frames = traceback.extract_tb(error.__traceback__)
        place = innermost_place(frames)
        message = f"{describe(error)} [{place}]"
        if not str(error):  # Only its line tells one bare assertion from another.
            message += f"\n{frames[-1].line}"
        raise Violation("exception", f"{type(error).__name__} in {place}", message) from error


def raised_by_specdiff(error: BaseException) -> bool:
    """Whether the line that raised is specdiff's own, wherever either is installed.

    Stand-ins and wrappers raise on behalf of the code under test. Their module or its package
    says so with `ACTS_FOR_CODE_UNDER_TEST = True`.
    """
    scope = _raising_frame(error).f_globals
    names = (scope.get("__name__", ""), scope.get("__package__", ""))
    return names[0].startswith("specdiff.") and not any(
        getattr(sys.modules.get(name), "ACTS_FOR_CODE_UNDER_TEST", False) for name in names
    )


def _raising_frame(error: BaseException) -> FrameType:
    """The innermost frame, leaving out the libraries that only look a name up for their caller."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    lookups = ("importlib", "unittest.mock", "pkgutil", "contextlib")
    return [f for f in frames if not f.f_globals.get("__name__", "").startswith(lookups)][-1]


def innermost_place(frames: traceback.StackSummary) -> str:
    # SGLang's own frame says more than the torch or kernel frame below it, and is the same on
    # both lanes.
    package = tuple(f"{path}/" for path in getattr(sys.modules.get("sglang"), "__path__", ()))
    in_sglang = [f for f in frames if f.filename.startswith(package) and "/jit/" not in f.filename]
    frame = (in_sglang or frames)[-1]
    return f"{Path(frame.filename).name}:{frame.name}"
