"""The report as one HTML page, with no script and nothing to fetch."""

from pathlib import Path
from typing import TextIO

import jinja2

from specdiff.cases.markdown import printable
from specdiff.reports.diagnosis import grid_of
from specdiff.reports.picture import picture_of, tree_of
from specdiff.reports.report import MAX_FAILURES, Report
from specdiff.reports.summary import worst_in
from specdiff.reports.text import search_time


def write_page(report: Report, file: TextIO) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(picture=picture_of, worst=worst_in, search_time=search_time)
    environment.filters.update(grid=grid_of, tree=tree_of)
    page = environment.get_template("page.html.jinja").render(report=report, limit=MAX_FAILURES)
    file.write(printable(page))
