"""The closing backend by mode table."""

import re
from collections.abc import Iterable, Mapping
from typing import get_args

import pandas as pd

from specdiff.reference.modes import Mode
from specdiff.reports.records import Result, Verdict
from specdiff.reports.tally import NOT_TESTED

NOT_RUN = "not run"
VERDICTS: tuple[str, ...] = get_args(Verdict)


def verdict_counts(results: Iterable[Result]) -> pd.DataFrame:
    """A row for each mode and backend, a column for each verdict."""
    rows = [(result.mode, result.backend, result.verdict) for result in results]
    frame = pd.DataFrame(rows, columns=["mode", "backend", "verdict"])
    counts = pd.crosstab([frame["mode"], frame["backend"]], frame["verdict"])
    return counts.reindex(columns=VERDICTS, fill_value=0)


def matrix(counts: pd.DataFrame, empty: Mapping[tuple[str, str], str]) -> pd.DataFrame:
    """Modes down and backends across. `empty` is the text for planned cells without results."""
    cells = dict(empty)
    for cell, row in zip(counts.index, counts.to_dict("records"), strict=True):
        ran = [f"{n} {verdict}" for verdict, n in row.items() if n and verdict != "unsupported"]
        cells[cell] = ", ".join(ran) or "unsupported"
    table = pd.Series(cells).unstack(fill_value="-", sort=False)
    return table.loc[[mode.value for mode in Mode if mode.value in table.index]]


def untested(cell: object) -> str:
    """The text of a cell that was asked for and not tested."""
    return NOT_TESTED if cell == NOT_RUN else f"{NOT_TESTED}: {cell}"


def worst_in(cell: str) -> str:
    """How a cell is coloured: as fail, known, pass or none."""
    words = set(re.split(r"[ ,]+", cell))
    if words & {"fail", "crash", "error"}:
        return "fail"
    if cell.startswith(NOT_TESTED):
        return "known"
    return next((verdict for verdict in ("known", "pass") if verdict in words), "none")


def style_of(cell: str) -> str:
    if cell in (NOT_RUN, "unsupported"):
        return "dim"
    return {"fail": "bold red", "known": "yellow", "pass": "green"}.get(worst_in(cell), "")
