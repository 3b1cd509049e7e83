"""`make docs`: writes the parts of the manual that come from the ledger, figures and code."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import jinja2

from specdiff.cases.features import BY_TOPIC
from specdiff.cases.files import read_json
from specdiff.cases.known import Effect, KnownIssue, load_known_issues, worst_first
from specdiff.cases.markdown import code, prose
from specdiff.cases.models.records import DRAFTS, NOT_PLAYED, TARGETS
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE
from specdiff.harness.studies.figures.rows import ROWS
from specdiff.harness.studies.figures.table import Figure

DOCS = Path(__file__).parent
REPORTS = DOCS.parent / "reports"
MARKED = (DOCS / "where.md", DOCS / "models.md", DOCS.parent / "README.md", REPORTS / "README.md")


def pages(issues: Sequence[KnownIssue]) -> dict[Path, str]:
    """Each page with the text between `<!-- name -->` and `<!-- /name -->` from that macro."""
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(code=code, prose=prose)
    live = worst_first(i for i in issues if i.is_in_release(DEFAULT_RELEASE) and not i.installed)
    values = {"issues": issues, "live": live, "release": DEFAULT_RELEASE, "topics": BY_TOPIC}
    values |= {"targets": TARGETS, "drafts": DRAFTS, "not_played": NOT_PLAYED}
    values["effects"] = get_args(Effect)
    values["seen"] = [issue for issue in live if issue.witness and issue.witness.effect]
    files = {row: REPORTS / "figures" / f"{row}.json" for row in ROWS}
    values["figures"] = {row: read_json(f, Figure) for row, f in files.items() if f.exists()}
    macros = environment.from_string((DOCS / "generated.md.jinja").read_text()).make_module(values)
    marked = re.compile(r"(<!-- (\w+) -->).*?(<!-- /\2 -->)", re.DOTALL)
    return {DOCS / "findings.md": str(macros).lstrip()} | {
        path: marked.sub(lambda m: m[1] + getattr(macros, m[2])() + m[3], path.read_text())
        for path in MARKED
    }


if __name__ == "__main__":
    for path, text in pages(load_known_issues()).items():
        path.write_text(text)
