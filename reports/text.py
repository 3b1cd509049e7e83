"""The report for a terminal, and for a pull request's comment."""

import re
from collections.abc import Iterable, Iterator
from textwrap import shorten
from typing import NamedTuple, TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from specdiff.cases.markdown import code, code_block, printable
from specdiff.reports.records import RevertCheck
from specdiff.reports.report import Report
from specdiff.reports.summary import NOT_RUN, style_of

COMMENT_LIMIT = 60_000  # GitHub takes 65,536 characters.
MAX_ROWS, MAX_CELL = 50, 200


class Grid(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def search_time(check: RevertCheck) -> str:
    if check.seconds is None:
        return "not found" if check.searched else NOT_RUN
    return f"case {check.cases}, {check.seconds:.1f} s"


def _grids(report: Report) -> Iterator[Grid]:
    for title, header, entries in (
        ("Not tested", ["what", "why"], report.untested),
        ("Changed lines that no judged case ran", ["file", "lines"], report.unreached),
    ):
        if entries:
            rows = [[shorten(cell, MAX_CELL) for cell in entry] for entry in entries[:MAX_ROWS]]
            rows += [[f"and {len(entries) - MAX_ROWS} more", ""]] * (len(entries) > MAX_ROWS)
            yield Grid(title, header, rows)
    for lane, table in report.coverage.items():
        rows = [list(row) for row in table.itertuples()]
        yield Grid(f"Coverage, {lane}", ["mode", *map(str, table.columns)], rows)
    if len(report.headroom):
        rows = [
            [lane, backend, str(count), f"{least:.0%}", f"{median:.0%}"]
            for lane, backend, count, least, median in report.headroom.itertuples(index=False)
        ]
        yield Grid("Error headroom", ["lane", "backend", "passes", "least", "median"], rows)
    if report.known:
        rows = [[issue, str(n), str(report.confirmed[issue])] for issue, n in report.known.items()]
        yield Grid("Known issues", ["issue", "cases", "confirmed"], rows)
    if report.reverts:
        rows = [[c.name, c.backend, c.kernels, c.verdict, search_time(c)] for c in report.reverts]
        yield Grid("Reverts", ["fix", "backend", "kernels", "check", "blind search"], rows)


def _problems(report: Report) -> Iterator[str]:
    for f in report.failures:
        alike = f"\n{f.alike} cases failed in this way" * (f.alike > 1)
        yield printable(f"{f.heading}     {f.result.case}\n{f.message}{alike}\nreplay: {f.replay}")
    for test, message in report.failed_tests:
        yield printable(f"FAILED {test}\n{message}")
    if report.omission:
        yield report.omission


def write_terminal(report: Report, file: TextIO) -> None:
    print(*map(printable, report.describe_runs()), sep="\n", file=file)
    console = Console(file=file, width=None if file.isatty() else 200)
    for grid in _grids(report):
        table = Table(title=Text(printable(grid.title)), title_justify="left")
        for name in grid.header:
            table.add_column(Text(printable(name)))
        for row in grid.rows:
            table.add_row(*(Text(printable(cell), style_of(cell)) for cell in row))
        console.print(table)
    for problem in _problems(report):
        print(f"\n{problem}", file=file)
    print(f"\n{report.headline}", file=file)


def write_markdown(report: Report, file: TextIO) -> None:
    mark = {"passed": "✅", "failed": "❌"}.get(report.status, "⚠️")
    parts = [f"### {mark} {report.headline}"]
    parts.append("\n".join(f"- {_cell(line)}" for line in report.describe_runs()[:50]))
    tables = [_markdown_table(grid) for grid in _grids(report)]
    room = COMMENT_LIMIT - sum(map(len, (*parts, *tables)))
    for problem in map(code_block, _problems(report)):
        if (room := room - len(problem) - 2) < 0:
            parts.append("More failures do not fit in a comment; see the HTML report.")
            break
        parts.append(problem)
    print(*filter(None, parts), *tables, sep="\n\n", file=file)


def _markdown_table(grid: Grid) -> str:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cells) + " |"

    body = (line(_cell(c).replace("|", "\\|") for c in row) for row in (grid.header, *grid.rows))
    rule = line("---" for _ in grid.header)
    return "\n".join([f"#### {_cell(grid.title)}\n", next(body), rule, *body])


def _cell(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9 ,;%-]*", re.sub(r"(?<=\d)\.(?=\d)", "", text))
    return text if is_plain else code(printable(text))
