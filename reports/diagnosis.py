"""A failure's diagnosis as text, and its timeline as a grid of ticks and requests."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from specdiff.reports.records import Diagnosis, Frame, Mark, Timeline

TEXT_TICKS, PAGE_TICKS = 6, 40


class Column(NamedTuple):
    node: int
    rank: int
    stream: str
    request: int

    def __str__(self) -> str:
        if self.request < 0:
            return self.stream or "server"
        lane = {"node": self.node, "rank": self.rank, "stream": self.stream}
        where = (f"{name} {value}" for name, value in lane.items() if value)
        return ", ".join([f"request {self.request}", *where])


class Tick(NamedTuple):
    number: int
    cells: list[list[Mark]]  # for each column
    owners: str  # of the slot, as the tick's batch began


class Grid(NamedTuple):
    columns: list[Column]
    ticks: list[Tick]
    left_out: int  # earlier ticks in which something happened


def grid_of(timeline: Timeline, most: int = PAGE_TICKS) -> Grid:
    """The last ticks in which something happened."""
    cells: dict[tuple[int, Column], list[Mark]] = defaultdict(list)
    for mark in timeline.marks:
        cells[mark.tick, Column(mark.node, mark.rank, mark.stream, mark.request)].append(mark)
    owners = dict(enumerate(timeline.owners))
    changes = (tick for tick in owners if owners[tick] != owners.get(tick - 1))
    numbers = sorted({*(tick for tick, _ in cells), *changes, timeline.last_tick} - {-1})
    columns = sorted({column for tick, column in cells if tick in numbers[-most:]})
    ticks = [
        Tick(
            number,
            [cells.get((number, column), []) for column in columns],
            " and ".join(owners[number]) or "nobody" if number in owners else "",
        )
        for number in numbers[-most:]
    ]
    return Grid(columns, ticks, len(numbers) - len(ticks))


def describe_cause(diagnosis: Diagnosis) -> Iterator[str]:
    shown: set[Frame] = set()
    for origin in diagnosis.origins:
        first, *callers = origin.frames
        yield f"{origin.part}{f' at tick {origin.tick}' if origin.tick >= 0 else ''}: {first}"
        yield from (f"  from {frame}" for frame in callers if frame not in shown)
        shown.update(callers)
    if diagnosis.wrong_from is not None:
        yield describe_last_right(diagnosis.wrong_from)
    if diagnosis.hunk:
        yield f"the change: {diagnosis.hunk}"


def describe_last_right(wrong_from: int) -> str:
    if wrong_from > 0:
        return f"all was right up to tick {wrong_from - 1}"
    return "it went wrong " + ("in the first tick" if wrong_from == 0 else "as the server started")


def describe_timeline(timeline: Timeline) -> Iterator[str]:
    grid, owners = grid_of(timeline, TEXT_TICKS), ""
    if grid.left_out:
        yield "  ..."
    for tick in grid.ticks:
        parts = [
            f"{column}: {', '.join(f'{mark.kind} {mark.detail}'.strip() for mark in marks)}"
            for column, marks in zip(grid.columns, tick.cells, strict=True)
            if marks
        ]
        if tick.owners and tick.owners != owners:
            parts.insert(0, f"slot {timeline.slot} is with {(owners := tick.owners)}")
        parts += ["the fault shows"] if tick.number == timeline.last_tick else []
        yield f"  tick {tick.number:<3} {' | '.join(parts)}"


def describe_diagnosis(diagnosis: Diagnosis | None) -> list[str]:
    if not diagnosis:
        return []
    timeline = describe_timeline(diagnosis.timeline) if diagnosis.timeline else ()
    return [*describe_cause(diagnosis), *timeline]
