"""Finds the lines of SGLang behind what an oracle has found to be wrong."""

import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from types import FrameType
from typing import Any, get_args

from msgspec.structs import replace

from specdiff.harness.device.launches import note_launch
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.loop.call_log import CallLog
from specdiff.harness.trace.suspect import Kept, Suspect
from specdiff.harness.workers.locating.frames import frame_at, path_in_sglang, telling
from specdiff.harness.workers.locating.stepping import SteppingTrace
from specdiff.harness.workers.locating.taint import Taint
from specdiff.reference.rows import Row
from specdiff.reports.records import Origin

TICKS = 3  # that are followed, up to the fault's. Under overlap, a result is two ticks late.
MOST_PLANS = 2
_PLANNING = "init_forward_metadata"


def origins_in(error: BaseException, tick: int) -> list[Origin]:
    """Where an exception passed through SGLang."""
    frames = telling(reversed(list(traceback.walk_tb(error.__traceback__))))
    return [Origin("raised", frames, tick)] if frames else []


class Locator(SteppingTrace):
    def __init__(self, suspect: Suspect) -> None:
        super().__init__(max(suspect.tick - TICKS + 1, min(suspect.tick, 0)))
        self._suspect = suspect
        self._watches: dict[str, Callable[[], object]] = {}
        self._values: dict[str, object] = {}
        self._taint = Taint(suspect, lambda: self.here("given"))
        self._is_tainting = suspect.kind in ("token", "position", "hidden", "emitted")
        self._hidden: Any = None  # as the running model was given it
        self._write: Origin | None = None
        self._launch: Origin | None = None
        self._call: list[Origin] = []
        self._plans: dict[str, Origin] = {}
        self._planner: FrameType | None = None
        self._found_the_row = False

    def origins(self) -> list[Origin]:
        """The likeliest comes first. Ask once the case has run."""
        kind, write = self._suspect.kind, self._write
        if kind == "emitted":
            write = self._taint.origin_of(current.history.emitted_at)
        if kind in ("seen", "batch") and not self._call:  # A single pass calls no model.
            self._call = [*filter(None, [self._launch]), *self._plans.values()]
        if not write:
            return self._call
        if write.tick < self._suspect.tick - 1 and kind in get_args(Kept):
            return [*self._call, replace(write, frames=write.frames[:1])]  # A write is missing.
        return [write] if kind in get_args(Kept) else [write, *self._call]

    def started(self, undo: ExitStack) -> None:
        if self._is_tainting:
            undo.enter_context(self._taint)
        elif self._suspect.kind in get_args(Kept):
            from specdiff.harness.sglang_adapter.loop.watches import watches_of

            self._watches = watches_of(self._suspect)

    def write(self, event: Any) -> None:
        try:
            super().write(event)
        except BaseException:
            self._watches = {}  # What follows only takes the server down.
            raise

    def ran_a_line(self) -> None:
        for part, watch in self._watches.items():
            with suppress(Exception):  # SGLang may be in the middle of a change.
                if (value := watch()) != self._values.setdefault(part, value):
                    self._values[part], self._write = value, self.here(part)

    def kernel_started(self, arguments: list[Any]) -> None:
        self._arguments = self._taint.read(arguments) if self._is_tainting else []

    def kernel_ended(self) -> None:
        self._taint.note(self._arguments, ())

    def entered(self, frame: FrameType) -> None:
        code = frame.f_code
        if code is note_launch.__code__:
            self._launch = self.here("attended")
        elif code.co_qualname == "ToyModel._before_attention":
            self._hidden = frame.f_locals["given"]
        elif code is CallLog.write.__code__ and not self._found_the_row:
            self._model_ran(frame.f_locals["model"], frame.f_locals["columns"])
        elif code.co_name.startswith(_PLANNING) and path_in_sglang(code.co_filename):
            # A backend may plan by calling others.
            if not any(caller is self._planner for caller, _ in traceback.walk_stack(frame)):
                self._planner, self._plans = frame, {}
            place = frame_at(code, code.co_firstlineno)
            self._plans[place.file] = Origin("planned", (place,), self.tick)

    def _model_ran(self, model: int, columns: tuple[Any, ...]) -> None:
        suspect, launch, self._launch = self._suspect, self._launch, None
        rows = zip(*(column.tolist() for column in columns), strict=True)
        given = [Row(token, position, (a, b), seen) for token, position, a, b, seen in rows]
        self._found_the_row = suspect.row in given and self.tick == suspect.tick
        call = self.here("the model called", of_a_worker=True)
        if not (call and (self._found_the_row or model == 0)):
            return
        self._call = [call]
        if suspect.kind == "seen":
            self._call = [launch or call, *list(self._plans.values())[-MOST_PLANS:]]
        if suspect.row and self._found_the_row and self._is_tainting:
            column = {"token": columns[0], "position": columns[1]}.get(suspect.kind, self._hidden)
            self._write = self._taint.origin_of(column, given.index(suspect.row))
