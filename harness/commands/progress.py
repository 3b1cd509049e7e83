"""Shows how far a long step has come: as a bar on a terminal, and as lines in a piped log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from specdiff.reports.terminal import verbatim

SECONDS_BETWEEN_LINES = 30.0


@contextmanager
def logged(status: Callable[[], str]) -> Iterator[None]:
    """Unless standard error is a terminal, prints the status there at intervals."""
    started, finished = time.monotonic(), threading.Event()

    def repeat() -> None:
        while not (sys.stderr.isatty() or finished.wait(SECONDS_BETWEEN_LINES)):
            print(f"[{time.monotonic() - started:.0f} s] {status()}", file=sys.stderr, flush=True)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


@dataclass
class SearchProgress:
    """The caller keeps the counts up to date. `step` is asked at each refresh."""

    step: Callable[[], str]
    done: int = 0
    total: int | None = None
    tally: str = ""

    def __str__(self) -> str:
        count = f"{self.done} of {self.total}" if self.total else str(self.done)
        return f"{self.step()}; {count} cases done" + (f": {self.tally}" if self.tally else "")

    @contextmanager
    def shown(self) -> Iterator[None]:
        with _Bar(self), logged(self.__str__):
            yield


class _Bar(Progress):
    def __init__(self, progress: SearchProgress) -> None:
        self._progress, console = progress, Console(file=verbatim(sys.stderr))
        step, tally = (TextColumn(f"{{task.fields[{n}]}}", markup=False) for n in ("step", "tally"))
        columns = (step, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), tally)
        super().__init__(*columns, console=console, transient=True, disable=not console.is_terminal)
        self.add_task("", total=None, step="", tally="")

    def get_renderables(self) -> Iterator[RenderableType]:
        now = self._progress
        for task in self.task_ids:
            self.update(task, completed=now.done, total=now.total, step=now.step(), tally=now.tally)
        yield from super().get_renderables()
