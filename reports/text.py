"""The report for a terminal, and for a pull request's comment."""

import re
from collections.abc import Iterable, Iterator, Mapping
from textwrap import shorten
from types import MappingProxyType
from typing import NamedTuple, TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from specdiff.cases.markdown import code, code_block, printable
from specdiff.reports.records import RevertCheck
from specdiff.reports.report import Failure, Report, clipped
from specdiff.reports.summary import NOT_RUN, style_of
from specdiff.reports.terminal import verbatim

COMMENT_LIMIT = 60_000  # GitHub takes 65,536 characters.
MAX_ROWS, MAX_CELL, MAX_ALSO = 50, 200, 8


class Grid(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    links: Mapping[str, str] = MappingProxyType({})  # by a cell's text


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
            rows += [[f"and {len(entries) - MAX_ROWS} more", ""]] if entries[MAX_ROWS:] else []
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
        yield Grid("Known issues", ["issue", "cases", "confirmed"], rows, report.entries)
    if report.reverts:
        rows = [[c.name, c.backend, c.kernels, c.verdict, search_time(c)] for c in report.reverts]
        yield Grid("Reverts", ["fix", "backend", "kernels", "check", "blind search"], rows)


def _problem(f: Failure, count: int) -> str:
    alike = f"\n{count} cases failed in this way" if count > 1 else ""
    return printable(f"{f.heading}     {f.result.case}\n{f.story}{alike}\nreplay: {f.replay}")


def _problems(report: Report) -> Iterator[str]:
    yield from (_problem(failure, failure.alike) for failure in report.failures)
    for test, message in report.failed_tests:
        yield printable(f"FAILED {test}\n{message}")
    if report.omission:
        yield report.omission


def write_terminal(report: Report, file: TextIO) -> None:
    print(*map(printable, report.describe_runs()), sep="\n", file=file)
    console = Console(file=verbatim(file), width=None if file.isatty() else 200)
    for grid in _grids(report):
        table = Table(title=Text(printable(grid.title)), title_justify="left")
        for name in grid.header:
            table.add_column(Text(printable(name)))
        for row in grid.rows:
            table.add_row(*(Text(printable(cell), style_of(cell)) for cell in row))
        console.print(table)
    for problem in _problems(report):
        print(f"\n{problem}", file=file)
    print(f"\n{printable(report.headline)}", file=file)


def write_markdown(report: Report, file: TextIO) -> None:
    mark = {"passed": "✅", "failed": "❌"}.get(report.status, "⚠️")
    runs = [f"- {_cell(shorten(line, 2 * MAX_CELL))}" for line in report.describe_runs()[:MAX_ROWS]]
    heading = [f"### {mark} {report.headline}", "\n".join(runs)]
    tables = [_markdown_table(grid) for grid in _grids(report)]
    # The tables may take half of the room, or all that the failures leave.
    room = COMMENT_LIMIT - _size(heading)
    problems = _fitting(map(code_block, _by_cause(report)), room - min(_size(tables), room // 2))
    tables = _fitting(tables, room - _size(problems))
    print(*filter(None, heading), *problems, *tables, sep="\n\n", file=file)


def _size(parts: Iterable[str]) -> int:
    return sum(len(part.encode(errors="replace")) + 2 for part in parts)


def _fitting(parts: Iterable[str], room: int) -> list[str]:
    kept: list[str] = []
    for part in parts:
        if (room := room - _size([part])) < 0:
            return [*kept, "More does not fit in a comment; see the HTML report."]
        kept.append(part)
    return kept


def _by_cause(report: Report) -> Iterator[str]:
    """One example of each cause, over all runs, backends and tests."""
    failures: dict[object, list[Failure]] = {}
    for f in report.failures:
        cause = f.result.cause or f.result.message
        failures.setdefault((f.result.verdict, f.result.oracle, cause), []).append(f)
    for first, *others in failures.values():
        count = first.alike + sum(f.alike for f in others if f.lane != first.lane)
        text = _problem(first, max(count, 1 + len(others)))
        yield text + _also(f"{f.result.backend} {f.result.mode}, {f.lane}" for f in others)
    tests: dict[str, list[tuple[str, str]]] = {}
    for test in report.tests:
        if test.outcome == "failed":
            tests.setdefault(_cause_of(test.message), []).append((test.id, test.message))
    for (name, message), *alike in tests.values():
        yield printable(f"FAILED {name}\n{_gist(message)}") + _also(name for name, _ in alike)
    if report.omission:
        yield report.omission


def _gist(message: str) -> str:
    """Of pytest's traceback, only the error."""
    return clipped("\n".join(re.findall(r"(?m)^E +(.*)", message)) or message)


def _cause_of(message: str) -> str:
    """What failures have in common: the oracle's or the error's line, without its numbers."""
    lines = _gist(message).strip().splitlines() or [""]
    line = next((line for line in lines if re.match(r"\s*[\w.]+: ", line)), lines[0])
    return re.sub(r"\b[0-9a-f]{6,}\b|\d+", "", line)


def _also(names: Iterable[str]) -> str:
    if not (unique := list(dict.fromkeys(names))):
        return ""
    more = f"\n  and {len(unique) - MAX_ALSO} more" if len(unique) > MAX_ALSO else ""
    listed = "".join(f"\n  {shorten(name, MAX_CELL)}" for name in unique[:MAX_ALSO])
    return printable(f"\nalso:{listed}{more}")


def _markdown_table(grid: Grid) -> str:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cells) + " |"

    def cell(text: str) -> str:
        link = grid.links.get(text)
        return f"[{text}]({link})" if link else _cell(text).replace("|", "\\|")

    body = (line(map(cell, row)) for row in (grid.header, *grid.rows))
    rule = line("---" for _ in grid.header)
    return "\n".join([f"#### {_cell(grid.title)}\n", next(body), rule, *body])


def _cell(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9 ,;%-]*", re.sub(r"(?<=\d)\.(?=\d)", "", text))
    return text if is_plain else code(text)
