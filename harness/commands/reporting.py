"""The commands `report` and `compare`. They import pandas late, since it is slow to load."""

import pkgutil
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from specdiff.cases.errors import UsageError, unknown
from specdiff.harness.commands.exits import Exit
from specdiff.harness.commands.options import option
from specdiff.reports.store import find_runs

# Each format's suffix, and its writer in `specdiff.reports`.
FORMATS = {
    "terminal": (".txt", "text:write_terminal"),
    "markdown": (".md", "text:write_markdown"),
    "junit": (".xml", "exports:write_junit"),
    "csv": (".csv", "exports:write_csv"),
    "html": (".html", "page:write_page"),
}


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", show_default=False)],
    chosen: str | None = option(f"--format {'|'.join(FORMATS)}", "Default: by --out's suffix."),
    out: Path | None = option("-o/--out FILE", "Default: standard output."),
) -> Exit:
    """Turn runs into a table, a PR comment, JUnit XML, CSV or one HTML page."""
    from specdiff.reports.report import Report

    by_suffix = {suffix: name for name, (suffix, _) in FORMATS.items()}
    suffixes = ", ".join(by_suffix)
    if out and out.suffix in (".json", ".jsonl"):
        raise UsageError(f"{out} could be a run's own file; end it in {suffixes}")
    kind = chosen or by_suffix.get(out.suffix.lower() or ".txt" if out else ".txt")
    if not kind:
        raise UsageError(f"no format is known for {out}; add --format, or use {suffixes}")
    if kind not in FORMATS:
        raise unknown("--format", kind, FORMATS)
    loaded = Report(find_runs(folders))
    write = pkgutil.resolve_name(f"specdiff.reports.{FORMATS[kind][1]}")
    if not out:
        write(loaded, sys.stdout)
        return Exit.CLEAN
    # A report that fails halfway leaves the earlier one as it was.
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as draft:
        write(loaded, draft)
        draft.seek(0)
        with out.open("w", encoding="utf-8", newline="") as file:
            shutil.copyfileobj(draft, file)
    return Exit.CLEAN


def compare(
    before: Annotated[Path, typer.Argument(metavar="A", show_default=False)],
    after: Annotated[Path, typer.Argument(metavar="B", show_default=False)],
) -> Exit:
    """Show what got worse or better from run A to run B. Exits 1 on a regression."""
    from specdiff.reports.comparison import compare_runs
    from specdiff.reports.report import Report

    comparison = compare_runs(Report(find_runs([before])), Report(find_runs([after])))
    print(comparison)
    if comparison.regressed:
        return Exit.FAILED
    return Exit.CLEAN if comparison.exercised and not comparison.untested else Exit.NOT_TESTED
