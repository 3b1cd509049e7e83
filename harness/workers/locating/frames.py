"""Picks the frames of SGLang that tell most about a call."""

import sys
import traceback
from collections.abc import Iterable, Iterator
from functools import cache
from types import CodeType, FrameType

from specdiff.reports.records import Frame

MOST_FRAMES, MOST_SPECULATIVE = 6, 3
SPECULATIVE = "sglang/srt/speculative/"
# Decorators, comprehensions and their like.
_PASSING_ON = ("wrapper", "wrapped", "inner", "__call__", "<")


@cache
def path_in_sglang(file: str) -> str | None:
    roots = getattr(sys.modules.get("sglang"), "__path__", ())
    inside = (file.removeprefix(root) for root in roots if file.startswith(f"{root}/"))
    return next((f"sglang{path}" for path in inside), None)


def frame_at(code: CodeType, line: int) -> Frame:
    return Frame(str(path_in_sglang(code.co_filename)), line, code.co_qualname)


def in_sglang(stack: Iterable[tuple[FrameType, int]]) -> Iterator[tuple[FrameType, int]]:
    return (entry for entry in stack if path_in_sglang(entry[0].f_code.co_filename))


def callers_of(frame: FrameType) -> Iterator[tuple[FrameType, int]]:
    return in_sglang(traceback.walk_stack(frame.f_back) if frame.f_back else ())


def telling(stack: Iterable[tuple[FrameType, int]]) -> tuple[Frame, ...]:
    """The first few frames of a stack that starts at its innermost, and a speculative worker's."""
    found = [frame_at(frame.f_code, line) for frame, line in in_sglang(stack)]
    frames = found[:1] + [frame for frame in found[1:] if not _passes_on(frame)]
    workers = [at for at, frame in enumerate(frames) if frame.file.startswith(SPECULATIVE)]
    own = workers[:MOST_SPECULATIVE]
    # Past the first two, one frame stands for each file.
    under = range(own[0] if own else len(frames))
    kept = [at for at in under if at < 2 or frames[at].file != frames[at - 1].file]
    return tuple(frames[at] for at in (*kept[: MOST_FRAMES - len(own)], *own))


def _passes_on(frame: Frame) -> bool:
    name = frame.function.rpartition(".")[2]
    return frame.file.startswith("sglang/kernels/") or name.startswith(_PASSING_ON)
