"""Which lines and branches of the code under test a case runs, by coverage.py."""

import json
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from coverage import Coverage

from specdiff.reports.records import FileCoverage

Arcs = dict[str, list[tuple[int, int]]]  # by file: steps from one line to another


@cache
def _tracer(files: tuple[str, ...]) -> Coverage:
    patterns = [re.sub(r"[\[\]]", "?", file) for file in files]  # A folder's name is no pattern.
    tracer = Coverage(data_file=None, branch=True, include=patterns, config_file=False)
    tracer.set_option("run:disable_warnings", ["no-data-collected", "already-imported"])
    return tracer


@contextmanager
def tracing(files: tuple[str, ...]) -> Iterator[Arcs]:
    """Traces the files. The yielded arcs are filled in when the block ends."""
    tracer, arcs = _tracer(files), Arcs()
    with tracer.collect():
        yield arcs
    data = tracer.get_data()
    arcs.update({file: data.arcs(file) or [] for file in data.measured_files()})
    data.erase()


def branch_coverage(file: Path, arcs: Iterable[tuple[int, int]]) -> FileCoverage:
    """The branch coverage of a file's functions. Its top level ran before any case did."""
    analyser = Coverage(data_file=None, branch=True, config_file=False)
    analyser.get_data().add_arcs({str(file): set(arcs)})
    with tempfile.NamedTemporaryFile("r") as report:
        analyser.json_report([str(file)], outfile=report.name)
        (measured,) = json.load(report)["files"].values()
    functions = {name: found for name, found in measured["functions"].items() if name}
    entered = {name: found for name, found in functions.items() if found["executed_lines"]}
    return FileCoverage(
        file=file.name,
        branches=sum(found["summary"]["num_branches"] for found in functions.values()),
        taken=sum(found["summary"]["covered_branches"] for found in functions.values()),
        never_called=[name for name in functions if name not in entered],
        not_taken={
            name: [tuple(branch) for branch in found["missing_branches"]]
            for name, found in entered.items()
            if found["missing_branches"]
        },
    )
