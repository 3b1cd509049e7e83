"""`make docs`: writes the parts of the manual that come from the ledger and the code."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import jinja2

from specdiff.cases.features import BY_TOPIC
from specdiff.cases.known import Effect, KnownIssue, load_known_issues, worst_first
from specdiff.cases.markdown import code, prose
from specdiff.cases.models.records import DRAFTS, NOT_PLAYED, TARGETS
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE

DOCS = Path(__file__).parent


def pages(issues: Sequence[KnownIssue]) -> dict[Path, str]:
    """Each page with the text between `<!-- name -->` and `<!-- /name -->` from that macro."""
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(code=code, prose=prose)
    live = worst_first(i for i in issues if i.is_in_release(DEFAULT_RELEASE) and not i.installed)
    values = {"issues": issues, "live": live, "release": DEFAULT_RELEASE, "topics": BY_TOPIC}
    values |= {"targets": TARGETS, "drafts": DRAFTS, "not_played": NOT_PLAYED}
    values["effects"] = get_args(Effect)
    values["seen"] = [issue for issue in live if issue.witness and issue.witness.effect]
    macros = environment.from_string((DOCS / "generated.md.jinja").read_text()).make_module(values)
    marked = re.compile(r"(<!-- (\w+) -->).*?(<!-- /\2 -->)", re.DOTALL)
    return {DOCS / "findings.md": str(macros).lstrip()} | {
        path: marked.sub(lambda m: m[1] + getattr(macros, m[2])() + m[3], path.read_text())
        for path in (DOCS / "where.md", DOCS / "models.md", DOCS.parent / "README.md")
    }


if __name__ == "__main__":
    for path, text in pages(load_known_issues()).items():
        path.write_text(text)
