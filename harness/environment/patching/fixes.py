"""Applies the proposed fixes of known issues, all at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from specdiff.cases.known import KnownIssue
from specdiff.cases.patches import load_patches
from specdiff.harness.environment.patching.sources import NoVariantApplies, first_that_applies


@dataclass(frozen=True)
class FixedTree:
    sources: dict[str, str]  # the new text of each changed file, by path
    unfixed: dict[str, str]  # why its fix is left out, by issue


def apply_fixes(
    issues: Sequence[KnownIssue],
    sglang_root: Path | None,
    earlier: Mapping[str, str],
    renamed: Mapping[str, str | None] = {},
) -> FixedTree:
    """Applies the first fitting variant of each fix, in the ledger's order, on top of `earlier`."""
    sources, unfixed = dict(earlier), {}
    for issue in _after_their_needs(issues):
        try:
            variants = map(load_patches, issue.fix_variants())
            _, sources = first_that_applies(variants, sglang_root, sources, renamed)
        except NoVariantApplies as error:
            unfixed[issue.id] = error.args[0] if error.args else "it has no proposed fix"
    return FixedTree(sources, unfixed)


def needed_by(issue: KnownIssue, ledger: Sequence[KnownIssue]) -> list[KnownIssue]:
    """The issues whose fixes go before this one's, and those that they need in turn."""
    ordered = _after_their_needs([issue, *ledger])
    return ordered[: ordered.index(issue)]


def _after_their_needs(issues: Sequence[KnownIssue]) -> list[KnownIssue]:
    by_id = {issue.id: issue for issue in issues}
    ordered: dict[str, KnownIssue] = {}

    def place(issue: KnownIssue) -> None:
        for name in issue.fix_needs:
            if needed := by_id.pop(name, None):
                place(needed)
        ordered.setdefault(issue.id, issue)

    for issue in issues:
        place(issue)
    return list(ordered.values())
