"""Writes a proposed fix as a diff."""

import difflib
from pathlib import Path

from specdiff.cases.errors import UsageError
from specdiff.harness.environment.checkouts import top_of
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.subjects import Subject, with_remedy


def write_diff(engine: Engine, subject: Subject) -> str:
    """Its paths start at the top of the checkout, or at the folder that holds a release."""
    if not (subject.issue and subject.issue.fix_variants()):
        raise UsageError(f"{subject.name} has no proposed fix; only a ledger's entry can have one")
    tree = with_remedy(engine, subject.issue)
    assert tree.root
    top, hunks = top_of(tree.root.resolve()), []
    for path, text in sorted(tree.sources.items()):
        if not Path(path).is_relative_to(top):
            raise UsageError(f"the fix of {subject.name} edits {path}, which is outside {top}")
        name, old = Path(path).relative_to(top).as_posix(), Path(path).read_bytes().decode()
        new = text.replace("\n", "\r\n") if "\r\n" in old else text
        # Without git's own header line, `git apply` also works within another project's checkout.
        lines = difflib.unified_diff(_lines(old), _lines(new), f"a/{name}", f"b/{name}")
        hunks += [x if x.endswith("\n") else f"{x}\n\\ No newline at end of file\n" for x in lines]
    return "".join(hunks)


def _lines(text: str) -> list[str]:
    """Unlike `splitlines`, breaks only where git does."""
    *whole, rest = text.split("\n")
    return [f"{line}\n" for line in whole] + ([rest] if rest else [])
