"""Finds the hunk of a change that makes a case fail, by undoing one at a time."""

import ast
import difflib
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from specdiff.harness.environment.patching.edit import Function, span_of
from specdiff.harness.search.engine import Engine
from specdiff.harness.workers.messages import Job
from specdiff.harness.workers.process import CannotLoad
from specdiff.harness.workers.trees import Tree
from specdiff.reports.records import Origin

SEARCH_SECONDS = 90
MOST_LINES = 12


class Hunk(NamedTuple):
    path: Path
    name: str  # from `sglang/` on
    lines: list[str]  # of the whole file
    new: range  # its own among them
    old: list[str]

    @property
    def undone(self) -> str:
        return "".join([*self.lines[: self.new.start], *self.old, *self.lines[self.new.stop :]])

    @property
    def function(self) -> range | None:
        """The line numbers of the function whose body it is in."""
        first, last = self.new.start + 1, self.new.stop
        return next(
            (
                span
                for span in _bodies("".join(self.lines))
                if span.start <= first and last < span.stop
            ),
            None,
        )

    def __str__(self) -> str:
        added = self.lines[self.new.start : self.new.stop]
        lines = [*(f"-{line}" for line in self.old), *(f"+{line}" for line in added)]
        more = [f"and {len(lines) - MOST_LINES} more lines"] if lines[MOST_LINES:] else []
        shown = (line.rstrip()[:200] for line in lines[:MOST_LINES])
        return "\n".join([f"{self.name}:{self.new.start + 1}", *shown, *more])


@lru_cache(maxsize=16)
def _bodies(text: str) -> list[range]:
    try:
        functions = (node for node in ast.walk(ast.parse(text)) if isinstance(node, Function))
    except (SyntaxError, ValueError):
        return []
    return [range(node.body[0].lineno, span_of(node).stop) for node in functions]


def failing_hunk(engine: Engine, job: Job, origins: list[Origin]) -> str:
    """A few lines that name it. Empty if there is no base, or the case fails there too."""
    base, own = engine.base(), engine.own
    if not (base and own.root) or engine.target.fixed:
        return ""
    if not (
        (hunks := list(_hunks(own, base))) and engine.pool_on(base).run_one(job).passed_the_oracles
    ):
        return ""
    traced = Job(job.backend, job.case, traced=tuple({str(hunk.path) for hunk in hunks}))
    arcs = engine.pool_on(own).run_one(traced).arcs if hunks[1:] else {}
    deadline, named = time.monotonic() + SEARCH_SECONDS, [f for o in origins for f in o.frames]

    def suspicion(hunk: Hunk) -> tuple[int, int]:
        ran = {line for arc in arcs.get(str(hunk.path), ()) for line in arc}
        body, near = hunk.function, range(hunk.new.start, hunk.new.stop + 2)
        in_frames = any(f.file == hunk.name and f.line in (body or ()) for f in named)
        return 2 if ran.intersection(near) else 1 if body is None else 0, in_frames

    for tried, hunk in enumerate(sorted(hunks, key=suspicion, reverse=True)):
        if time.monotonic() > deadline:
            return f"none of the likeliest {tried} of its {len(hunks)} hunks does so alone"
        if _passes_without(engine, job, hunk):
            return f"the case passes without this hunk, at {hunk}"
    return f"the base passes, but undoing any one of its {len(hunks)} hunks is not enough"


def _hunks(own: Tree, base: Tree) -> Iterator[Hunk]:
    assert own.root
    assert base.root
    package = (own.root / "sglang").resolve()
    files = {*map(Path, own.sources), *(package.rglob("*.py") if own.root != base.root else ())}
    for path in sorted(file for file in files if file.is_relative_to(package)):
        name = Path("sglang", path.relative_to(package))
        if not (before := base.root / name).exists():
            continue  # A new file runs only through a hunk of an old one.
        patched = own.sources.get(str(path))
        if not patched and path.read_bytes().splitlines() == before.read_bytes().splitlines():
            continue
        old, new = (
            text.splitlines(keepends=True) for text in (_text(before), patched or _text(path))
        )
        for group in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(0):
            (_, start, _, first, _), (_, _, stop, _, last) = group[0], group[-1]
            yield Hunk(path.resolve(), name.as_posix(), new, range(first, last), old[start:stop])


def _text(path: Path) -> str:
    return path.read_text("utf-8", errors="replace")


def _passes_without(engine: Engine, job: Job, hunk: Hunk) -> bool:
    tree = Tree("fixed", engine.own.root, engine.own.sources | {str(hunk.path): hunk.undone})
    with suppress(SyntaxError, ValueError, CannotLoad):
        compile(hunk.undone, hunk.name, "exec")
        if hunk.function and not engine.lane.real:
            return engine.pool_on(tree).run_one(job).passed_the_oracles
        # Workers that are running take only new bodies of functions.
        with closing(engine.new_pools()) as pools:
            return pools.on(tree).run_one(job).passed_the_oracles
    return False
