"""The manual says what the ledger and the code say."""

import re
import runpy
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from specdiff.cases.features import FIELDS
from specdiff.cases.known import load_known_issues

ROOT = Path(__file__).parents[1]
FINDINGS = ROOT / "docs" / "findings.md"
ISSUES = load_known_issues()
pages = runpy.run_path(str(ROOT / "docs" / "generate.py"))["pages"]


def test_the_generated_pages_are_up_to_date():
    stale = [path.name for path, text in pages(ISSUES).items() if path.read_text() != text]
    assert stale == [], "run `make docs`"


def anchors_of(page):
    """GitHub's names for the page's headings."""
    tokens = MarkdownIt().parse(page.read_text())
    titles = (after.children for at, after in pairwise(tokens) if at.type == "heading_open")
    texts = ("".join(part.content for part in parts).lower() for parts in titles)
    return {re.sub(r"[^\w\- ]", "", text).replace(" ", "-") for text in texts}


def test_every_link_within_the_project_leads_somewhere():
    anchors, broken = cache(anchors_of), []
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("reports/*.md")):
        blocks = MarkdownIt().enable("table").parse(page.read_text())
        parts = (part for block in blocks for part in block.children or ())
        for link in filter(None, (part.attrGet("href") or part.attrGet("src") for part in parts)):
            if (url := urlsplit(link)).scheme:
                continue
            target = (page.parent / url.path).resolve() if url.path else page
            if not target.exists() or (url.fragment and url.fragment not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_every_issue_and_every_where_field_is_documented():
    assert set(re.findall("^### (.*)", FINDINGS.read_text(), re.M)) == {i.id for i in ISSUES}
    page = (ROOT / "docs" / "where.md").read_text()
    assert [name for name in FIELDS if f"\n| `{name}` |" not in page] == []


def test_the_counts_follow_the_ledger():
    live = replace(ISSUES[0], fixed_in="", shown_on_gpu="")
    fixed = replace(ISSUES[0], fixed_in="0.5.20", shown_on_gpu="0.5.17")
    text = pages([live, replace(live, id="other"), fixed])[ROOT / "README.md"]
    assert re.search(
        r">2 in SGLang .* and 1 more in older versions\. Of the live ones, 0 have", text
    )


@pytest.mark.parametrize(
    "text",
    [
        "<b>x</b> &amp; <!-- y",
        "[a](b) ![c](d)",
        "*a* _b_ __c__ ~~d~~",
        "a\n\n# b\n- c",
        "a ` \\",
    ],
)
def test_ledger_text_stays_text(text):
    issue = replace(ISSUES[0], title="T.", cause=text, note="")
    tokens = MarkdownIt().enable("strikethrough").parse(pages([issue])[FINDINGS])
    [paragraph] = (token for token in tokens if token.content.startswith("**T.**"))
    assert paragraph.children[-1].content == " " + " ".join(text.split())


def test_help_puts_each_command_and_option_under_a_task(cli):
    def under(heading, page):
        return re.findall(r"^  (\S+)", page.partition(f"\n{heading}:\n")[2].split("\n\n")[0], re.M)

    assert under("Read results", cli("--help").stdout) == ["report", "compare"]
    page = cli("run", "--help").stdout
    assert under("Handle known bugs", page) == ["--fixed", "--no-known", "--known"]
    assert under("Options", page) == ["-h,"]
