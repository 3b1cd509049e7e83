"""Follows the lines that SGLang runs, from a given tick on."""

import sys
from collections import Counter
from contextlib import ExitStack
from types import FrameType
from typing import Any

from specdiff.harness.trace.log import Trace
from specdiff.harness.workers.locating.frames import (
    SPECULATIVE,
    callers_of,
    path_in_sglang,
    telling,
)
from specdiff.reports.records import Origin

# Triton's interpreter. A kernel counts as the one line that launches it.
_KERNEL = "GridExecutor.__call__"


class SteppingTrace(Trace):
    """A trace to run a case with, inside `with`. Subclasses fill in the empty methods."""

    def __init__(self, first_tick: int) -> None:
        super().__init__()
        self._first_tick, self._undo = first_tick, ExitStack()
        self._running: tuple[FrameType, int] | None = None
        self._hits = Counter[tuple[str, int]]()
        self._in_a_kernel = False

    def __enter__(self) -> None:
        if self._first_tick < 0:
            self._start()

    def __exit__(self, *exception: object) -> None:
        self._undo.close()

    def next_tick(self) -> None:
        super().next_tick()
        self._hits.clear()
        if self.tick == self._first_tick:
            self._start()

    def here(self, part: str, *, of_a_worker: bool = False) -> Origin | None:
        """The line of SGLang that is running, or the speculative worker's that led to it."""
        if not self._running:
            return None
        stack = [self._running, *callers_of(self._running[0])]
        own = [entry for entry in stack if SPECULATIVE in entry[0].f_code.co_filename]
        (frame, line), *_ = stack = own if of_a_worker and own else stack
        return Origin(part, telling(stack), self.tick, self._hits[frame.f_code.co_filename, line])

    def started(self, undo: ExitStack) -> None:
        pass

    def entered(self, frame: FrameType) -> None:
        """Any function has been called, SGLang's or not."""

    def ran_a_line(self) -> None:
        pass

    def reached(self, frame: FrameType, hit: int) -> None:
        """A line of SGLang is about to run."""

    def kernel_started(self, arguments: list[Any]) -> None:
        pass

    def kernel_ended(self) -> None:
        pass

    def _start(self) -> None:
        self.started(self._undo)
        self._undo.callback(sys.settrace, sys.gettrace())
        for frame, line in callers_of(sys._getframe()):
            frame.f_trace, self._running = self._in_sglang, self._running or (frame, line)
        sys.settrace(self._called)

    def _called(self, frame: FrameType, event: str, _: object) -> Any:
        if self._in_a_kernel:
            return None
        if frame.f_code.co_qualname == _KERNEL:
            self._in_a_kernel, frame.f_trace_lines, given = True, False, frame.f_locals
            self.kernel_started([*given.get("args_dev", ()), *given.get("kwargs", {}).values()])
            return self._in_kernel
        self.entered(frame)
        if not path_in_sglang(frame.f_code.co_filename):
            return None
        self.ran_a_line()
        return self._in_sglang

    def _in_kernel(self, frame: FrameType, event: str, _: object) -> None:
        if event == "return":
            self._in_a_kernel = False
            self.kernel_ended()

    def _in_sglang(self, frame: FrameType, event: str, _: object) -> None:
        self.ran_a_line()
        if event == "return":
            self._running = next(callers_of(frame), None)
        elif event == "line":
            self._running, place = (
                (frame, frame.f_lineno),
                (frame.f_code.co_filename, frame.f_lineno),
            )
            self._hits[place] += 1
            self.reached(frame, self._hits[place])
