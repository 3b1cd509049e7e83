"""The text and colour of each cell in a table of modes and backends."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import get_args

from specdiff.reports.records import Verdict
from specdiff.reports.tally import NOT_TESTED, Gap, Tally

NOT_RUN = "not run"
VERDICTS: tuple[str, ...] = get_args(Verdict)
Cells = dict[tuple[str, str], str]  # the text for each mode and backend


def cell_texts(planned: Cells, tally: Tally, gaps: Iterable[Gap]) -> Cells:
    """Each cell's verdicts in words. `planned` has the text for cells that may have no result."""
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for kind, count in tally.kinds.items():
        counts[kind.mode, kind.backend][kind.verdict] += count
    cells = dict(planned)
    for cell, own in sorted(counts.items()):
        ran = [f"{own[v]} {v}" for v in VERDICTS if own[v] and v != "unsupported"]
        cells[cell] = ", ".join(ran) or "unsupported"
    for cell in {(gap.mode, gap.backend) for gap in gaps}:
        text = cells.get(cell, NOT_RUN)
        cells[cell] = NOT_TESTED if text == NOT_RUN else f"{NOT_TESTED}: {text}"
    return cells


def worst_in(cell: str) -> str:
    """How a cell is coloured: as fail, known, pass or none."""
    words = set(re.split(r"[ ,]+", cell))
    if words & {"fail", "crash", "error"}:
        return "fail"
    if cell.startswith(NOT_TESTED) or "inherited" in words:
        return "known"
    return next((verdict for verdict in ("known", "pass") if verdict in words), "none")


def style_of(cell: str) -> str:
    if cell in (NOT_RUN, "unsupported"):
        return "dim"
    return {"fail": "bold red", "known": "yellow", "pass": "green"}.get(worst_in(cell), "")
