"""Opens pdb inside SGLang: on a line that `origins` has found, or where an exception was raised."""

import pdb
import traceback
from types import FrameType, TracebackType

from specdiff.harness.workers.locating.frames import path_in_sglang
from specdiff.harness.workers.locating.stepping import SteppingTrace
from specdiff.reports.records import Origin


class Breakpoint(SteppingTrace):
    """Stops before the origin's line runs."""

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin.tick)
        self._origin, self.stopped = origin, False

    def reached(self, frame: FrameType, hit: int) -> None:
        origin, place = self._origin, self._origin.frames[0]
        here = path_in_sglang(frame.f_code.co_filename), frame.f_lineno, self.tick, hit
        if here == (place.file, place.line, origin.tick, origin.hit) and not self.stopped:
            self.stopped, debugger = True, pdb.Pdb(nosigint=True)
            debugger.set_trace(frame)  # On its own, that would stop a line later.
            debugger.trace_dispatch(frame, "line", None)


def post_mortem(error: BaseException) -> None:
    """Leaves out the frames of torch and of the stand-ins, under SGLang's last."""
    shown: TracebackType | None = None
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if shown or path_in_sglang(frame.f_code.co_filename):
            shown = TracebackType(shown, frame, frame.f_lasti, line)
    debugger = pdb.Pdb(nosigint=True)
    debugger.reset()
    debugger.interaction(None, shown or error.__traceback__)
