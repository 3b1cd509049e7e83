"""What `witness` and `export` are about: a known issue or a stored failure, and its fix."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import msgspec

from specdiff.cases.case import Case
from specdiff.cases.errors import UsageError
from specdiff.cases.features.runtime import has_streams_within_a_step
from specdiff.cases.files import load_case, read_json, read_text
from specdiff.cases.known import KnownIssue
from specdiff.cases.patches import load_patches
from specdiff.harness.environment.patching.fixes import apply_fixes, needed_by
from specdiff.harness.environment.patching.sources import patched_sources
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.waivers.review import covering
from specdiff.harness.workers.messages import Job
from specdiff.harness.workers.trees import Tree


@dataclass(frozen=True)
class Subject:
    name: str
    backend: str
    case: Case
    issue: KnownIssue | None = None
    message: str = ""  # a stored failure's
    fixed: bool = False  # it is a failure of the tree that has all proposed fixes
    oracle: str | None = None  # a stored failure's

    @property
    def is_of_drafts(self) -> bool:
        """Whether it only makes drafts worse."""
        return self.issue.effect == "lost acceptance" if self.issue else self.oracle == "draft"

    @property
    def is_race(self) -> bool:
        oracles = [one.oracle for one in self.issue.signatures] if self.issue else []
        stalled = self.oracle and has_streams_within_a_step(self.case)
        return "race" in (self.oracle, *oracles[:1]) or bool(stalled)


class _Failure(msgspec.Struct, frozen=True):
    """The part of a stored result that a plain case file lacks."""

    known_issue: str | None = None
    verdict: str = ""
    message: str = ""
    fixed: bool = False
    oracle: str | None = None


def find_subject(engine: Engine, word: str, backend: str | None) -> Subject:
    """`word` is an issue's id, or the path of a failure or a case."""
    issues = {issue.id: issue for issue in engine.ledger}
    if issue := issues.get(word):
        if backend and backend not in issue.backends:
            raise UsageError(f"{word} is an issue of {', '.join(issue.backends)}, not of {backend}")
        return Subject(word, backend or issue.backends[0], issue.case, issue)
    if not (path := Path(word).expanduser()).exists():
        close = "".join(f" (did you mean {name}?)" for name in get_close_matches(word, issues, 1))
        raise UsageError(f"{word!r} is no file and no known issue{close}; see docs/findings.md")
    stored, failure = load_case(path), read_json(path, _Failure)
    if not (backend := backend or stored.backend):
        raise UsageError(f"{path} names no backend; add --backend")
    case, fixed = stored.case, failure.fixed or engine.target.fixed
    # A run has already said whether its failure is known. A bare case may be an issue's own.
    own = (i for i in covering(Job(backend, case), engine.liveness.possible) if i.case == case)
    issue = issues.get(failure.known_issue or "") if failure.verdict else next(own, None)
    # What a revert, a patch or the fixes leave may only look like a known issue.
    issue = None if engine.sources or fixed else issue
    return Subject(case.id, backend, case, issue, failure.message, fixed, failure.oracle)


def trees_of(engine: Engine, subject: Subject) -> tuple[Tree, Tree | None]:
    """The tree under test, and one without the bug if there is any."""
    if subject.fixed or engine.target.fixed:
        raise UsageError(
            f"{subject.name} is a failure of the tree with all proposed fixes; put those that it"
            " needs into a checkout with `export ISSUE --as diff`, and search that"
        )
    own, issue = engine.own, subject.issue
    return own, with_fix(engine, issue) if issue and issue.fix_variants() else engine.base()


def with_fix(engine: Engine, issue: KnownIssue) -> Tree:
    """The tree under test with the issue's fix, and those that it builds on."""
    assert engine.sglang
    version = engine.sglang.version
    if not issue.is_in_release(version, ignore_since=bool(engine.sglang.commit)):
        way_out = "name a release that has it with --sglang"
        raise UsageError(f"SGLang {version} does not have {issue.id}; {way_out}")
    fixed, reason = _with_one_more(engine, with_fixes_under(engine, issue), issue)
    if reason:
        raise UsageError(f"{issue.id} has no fix for this tree: {reason}")
    return fixed


def with_fixes_under(engine: Engine, issue: KnownIssue) -> Tree:
    """The tree under test with only the fixes that the issue's builds on."""
    tree = engine.own
    for other in fixes_under(engine, issue):
        tree, _ = _with_one_more(engine, tree, other)
    return tree


def _with_one_more(engine: Engine, tree: Tree, issue: KnownIssue) -> tuple[Tree, str]:
    """The tree with the fix; or as it is, and why."""
    assert engine.sglang
    fixed = apply_fixes([issue], tree.root, tree.sources)
    has_it = not engine.sglang.unchanged and _adds_nothing_new(fixed.sources, tree.sources)
    reason = fixed.unfixed.get(issue.id) or ("the tree has its lines already" if has_it else "")
    return tree if reason else Tree("fixed", tree.root, fixed.sources), reason


def with_remedy(engine: Engine, issue: KnownIssue) -> Tree:
    """The tree under test with what a pull request would bring: a refusal, or else the fix."""
    tree = with_fix(engine, issue)
    with suppress(UsageError):  # A refusal is written for the newest release.
        if issue.refusal:
            patches = load_patches(issue.refusal)
            return Tree("fixed", tree.root, patched_sources(patches, tree.root, engine.sources))
    return tree


def _adds_nothing_new(fixed: Mapping[str, str], patched: Mapping[str, str]) -> bool:
    """An edit's anchor may outlive it, and a fix that is applied twice can do harm."""
    added = []
    for path, text in fixed.items():
        old = Counter(map(str.strip, (patched.get(path) or read_text(Path(path))).splitlines()))
        added += [line in old for line in Counter(map(str.strip, text.splitlines())) - old]
    return bool(added) and all(added)


def fixes_under(engine: Engine, issue: KnownIssue) -> list[KnownIssue]:
    """The issues of this SGLang whose fixes go before this one's."""
    version = engine.sglang.version if engine.sglang else ""
    return [other for other in needed_by(issue, engine.ledger) if other.is_in_release(version)]
