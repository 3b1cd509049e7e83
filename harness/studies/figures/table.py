"""Measures the rows for each version, and writes them with their commit and hardware."""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from specdiff.cases.errors import UsageError
from specdiff.cases.files import write_json
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.figures.rows import ROWS, Reading, Timing
from specdiff.harness.studies.figures.versions import OWN_SOURCE, Version, own_commit, source_of

FILE_NAME = "figures.md"


class Figure(msgspec.Struct, frozen=True):
    """One row, as it is stored in ROW.json."""

    title: str
    setup: str
    readings: dict[str, Reading]  # by commit, this version's first


def take_figures(
    names: Sequence[str],
    against: str | None,
    engine: Engine,
    options: Sequence[str],
    out: Path,
    wall_seconds: int,
) -> str:
    """Returns the table, which is also stored in `out` after each row."""
    if not engine.sglang:
        raise UsageError("--rows times SGLang's backends; leave --backend out")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        sources = {"this": (own_commit(), OWN_SOURCE)}
        if against:
            label = f"{against} again" if against == sources["this"][0] else against
            sources["other"] = (label, source_of(against, Path(scratch, "source")))
        if any(out.glob("*")):
            raise UsageError(f"{out} is not empty; choose another --out")
        out.mkdir(parents=True, exist_ok=True)
        versions = {key: Version(Path(scratch, key), s, options) for key, (_, s) in sources.items()}
        setup = f"{engine.subject}, {engine.lane}; {len(os.sched_getaffinity(0))} cores"
        lines = [f"{setup}.", "", _line("specdiff", *(label for label, _ in sources.values()))]
        lines += [_line(*["---"] * (1 + len(sources)))]
        for name in names:
            title, measure = ROWS[name]
            readings = {
                sources[key][0]: measure(
                    Timing(version, engine, out / f"{name}-{key}", wall_seconds)
                )
                for key, version in versions.items()
            }
            write_json(out / f"{name}.json", Figure(title, setup, readings))
            lines.append(_line(title, *map(str, readings.values())))
            print(lines[-1], file=sys.stderr, flush=True)
            (out / FILE_NAME).write_text("\n".join(lines) + "\n", "utf-8")
    return "\n".join(lines)


def _line(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("\n", "<br>") for cell in cells) + " |"
