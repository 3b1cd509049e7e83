"""The ledger of known issues."""

import importlib.metadata
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Literal, get_args

import msgspec
import regex
from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from specdiff.cases.case import Case, Record
from specdiff.cases.errors import UsageError
from specdiff.cases.features.graphs import may_run_eagerly
from specdiff.cases.files import read_yaml, require_reachable
from specdiff.cases.histories import passes_in
from specdiff.cases.models.configs import as_toys
from specdiff.cases.where import Where
from specdiff.reference.modes import Mode

BUILT_IN_LEDGER = Path(__file__).parent / "known_issues.yaml"
FIXES_DIR = Path(__file__).parent / "fixes"
SIGNATURE_SECONDS = 1
# A signature that backtracks on these is refused as it is read, before any case has run.
_SAMPLE_MESSAGES = ("request 0, node 1 missed its prefix token 2 (slot 3) " * 40, "a" * 40 + "!")

_OfPasses = Literal["visibility", "numeric", "writes", "bounds", "output"]
_OfHistories = Literal["ledger", "draft", "tokens", "weights", "race", "ranks", "memory"]
Oracle = Literal[_OfPasses, _OfHistories, "state", "refusal", "exception", "crash"]
# In a history, whatever these oracles of a pass would see shows as one of these causes.
_OF_KEYS = ("visibility", "numeric", "writes")
# A real model shows a wrong key, state or input only as logits that are off.
_WRONG_LOGITS, _BEHIND_LOGITS = "wrong logits in ", (*_OF_KEYS, "state", "draft", "ledger")
_WRONG_KEYS_IN_A_HISTORY = ("wrong keys in ", "wrong committed ")
# The passes that make each stage of a history, by the last word of its name.
_PASSES_OF_STAGES = {
    "prefill": (Mode.EXTEND,),
    "step": (Mode.DRAFT_DECODE, Mode.DECODE),
    "block": (Mode.TARGET_VERIFY,),
    "verify": (Mode.TARGET_VERIFY,),
    "extend": (Mode.DRAFT_EXTEND_V2,),
}


class Signature(Record, frozen=True):
    """One way in which an issue fails. `cause` and `message` are regular expressions."""

    oracle: Oracle
    message: str = ""  # searched for in the failure's message
    where: str = ""  # narrows the issue's condition for this signature
    backend: str = ""  # the one backend on which it holds
    mode: Mode | None = None  # the one mode in which it holds
    cause: str = ""  # matched at the start of the failure's cause

    def describes(self, oracle: str, message: str, cause: str) -> bool:
        if oracle != self.oracle:
            return False
        return _found(f"^(?:{self.cause})", cause) and _found(self.message, message)

    def shows_in_a_history(self, part: Case, cause: str) -> bool:
        """Whether this fault of one pass may give a history that cause."""
        if self.oracle not in _OF_KEYS or not cause.startswith(_WRONG_KEYS_IN_A_HISTORY):
            return False
        passes = _PASSES_OF_STAGES.get(cause.split()[-1], (part.mode,))
        return self.oracle == "writes" or part.mode in passes  # Any later pass may read a write.

    def applies_to(self, backend: str, case: Case) -> bool:
        placed = self.backend in ("", backend) and self.mode in (None, case.judged_mode)
        return placed and Where.parse(self.where).matches(case)


def _found(pattern: str, text: str) -> bool:
    try:
        return bool(regex.search(pattern, text, timeout=SIGNATURE_SECONDS))
    except TimeoutError as error:
        raise UsageError(
            f"the signature {pattern!r} takes over the limit of {SIGNATURE_SECONDS} s to"
            " match; write it without a repeat inside a repeat"
        ) from error


Answer = Literal["seen", "not seen", "no model reaches it"]
# The worst come first.
Effect = Literal["wrong output", "crash", "lost acceptance", "none known"]
Symptom = Literal[
    "wrong tokens", "crash", "wrong logprobs", "wrong hidden states", "lost acceptance"
]


class Witnessed(Record, frozen=True):
    """What `specdiff witness` made of an issue."""

    answer: Answer
    detail: str
    effect: Symptom | None = None
    model: str = ""  # the class that was served, if any was
    sglang: str = ""


class KnownIssue(Record, frozen=True):
    """A bug, and its region: the backends, modes and condition within which it can show."""

    id: str
    title: str
    backends: tuple[str, ...]
    modes: tuple[Mode, ...]
    where: str
    signatures: tuple[Signature, ...]
    case: Case  # fails on the first of `backends` for as long as the issue is live
    architectures: tuple[Literal["hopper", "blackwell", "sm120"], ...] = ()  # none: all
    kernels: Literal["real", "emulated"] | None = None  # if only one lane can show it
    since: str = ""
    fixed_in: str = ""
    installed: str = ""  # for a bug in a kernel's package: the versions that have it
    upstream: str = ""
    fix_needs: tuple[str, ...] = ()  # issues whose fixes its case needs as well
    fix_works_on: str = ""  # the one lane or architecture on which the fix can be tried
    reached_by: str = ""  # a real model and server flags that reach it, or why none is known to
    intermittent: bool = False  # on real kernels its cases may pass, though the bug is there
    spoils_region: bool = False  # most histories in its region fail by it
    fix: str = ""  # in a user's ledger: a patch file, relative to the ledger
    topic: str = "Other"  # its section of docs/findings.md
    cause: str = ""
    note: str = ""
    shown_on_gpu: str = ""  # the SGLang release under which it has shown on real kernels
    fix_held_on_gpu: bool = False
    witness: Witnessed | None = None
    by_default: bool = False  # a real model reaches it with no flag but those that turn a draft on
    effect: Effect | None = None  # the worst that it can do to a server's users
    fix_is: Literal["ready", "proof"] = "proof"  # for a pull request, or only of the cause
    reports: tuple[str, ...] = ()  # links to public reports of it, beside `upstream`

    @property
    def links(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.upstream, *self.reports))))

    @property
    def refusal(self) -> Path | None:
        """A patch that refuses the setting. It is the remedy, and the fix only proves the cause."""
        path = FIXES_DIR / "refusals" / f"{self.id}.yaml"
        return path if path.exists() and not self.fix else None

    def fix_variants(self) -> list[Path]:
        """The issue's own fix: for the newest release that has the bug, then for older ones."""
        if self.fix:
            return [Path(self.fix)]
        paths = (FIXES_DIR / f"{self.id}.yaml", FIXES_DIR / "older" / f"{self.id}.yaml")
        return [path for path in paths if path.exists()]

    def is_live(self, sglang_version: str, architecture: str, kernels: str) -> bool:
        """Whether the ledger lists it for this setup. A run goes by whether its case fails."""
        return self.can_show_on(architecture, kernels) and self.is_in_release(sglang_version)

    def can_show_on(self, architecture: str, kernels: str) -> bool:
        return (
            self.kernels in (None, kernels)
            and architecture in (self.architectures or (architecture,))
            and (not self.installed or _is_installed(Requirement(self.installed)))
        )

    def is_in_release(self, sglang_version: str, *, ignore_since: bool = False) -> bool:
        try:
            version = Version(sglang_version)
        except InvalidVersion:
            return True  # A checkout that states no version may have any issue.
        too_old = bool(self.since) and not ignore_since and version < Version(self.since)
        return not too_old and not (self.fixed_in and version >= Version(self.fixed_in))

    def covers(self, backend: str, case: Case) -> bool:
        return bool(self._parts_in_region(backend, case))

    def explains(
        self, backend: str, case: Case, oracle: str, message: str, cause: str = ""
    ) -> list[Signature]:
        """Those of its signatures that the failure has."""
        parts = self._parts_in_region(backend, case)
        # Only a bug that changes outputs can be behind a real target's wrong logits.
        in_reach = self.effect == "wrong output" or oracle == "draft"
        of_logits = cause.startswith(_WRONG_LOGITS) and in_reach and Mode.MODEL not in self.modes
        return [
            signature
            for signature in self.signatures
            if (own := [part for part in parts if signature.applies_to(backend, part)])
            if signature.describes(oracle, message, cause)
            or (case.is_history and any(signature.shows_in_a_history(p, cause) for p in own))
            or (of_logits and signature.oracle in _BEHIND_LOGITS)
        ]

    def _parts_in_region(self, backend: str, case: Case) -> list[Case]:
        """The case, and the passes that it runs if it is a history, where the issue can show."""
        if backend not in self.backends:
            return []
        parts = _parts_of(case, real=Mode.MODEL in self.modes)
        in_modes = (part for part, modes in parts if not modes.isdisjoint(self.modes))
        return list(filter(Where.parse(self.where).matches, in_modes))


@lru_cache(maxsize=64)
def _parts_of(case: Case, *, real: bool) -> list[tuple[Case, set[Mode]]]:
    case = case if real else as_toys(case)
    passes = passes_in(case) if case.mode == Mode.LOOP else []
    eager = (one.replace(execution="eager") for one in passes if may_run_eagerly(one))
    return [(part, {part.mode, part.judged_mode}) for part in (case, *passes, *eager)]


def worst_first(issues: Iterable[KnownIssue]) -> list[KnownIssue]:
    """By effect. Within one, what default flags reach comes first, then what a server showed."""
    effects = [*get_args(Effect), None]

    def rank(issue: KnownIssue) -> tuple[int, bool, bool]:
        seen = issue.witness and issue.witness.effect
        return effects.index(issue.effect), not issue.by_default, not seen

    return sorted(issues, key=rank)


def _is_installed(wanted: Requirement) -> bool:
    found = next(iter(importlib.metadata.distributions(name=wanted.name)), None)
    return found is not None and wanted.specifier.contains(found.version, prereleases=True)


class Ledger(Record, frozen=True):
    format: int
    issues: tuple[KnownIssue, ...] = ()
    retired: tuple[str, ...] = ()  # ids of earlier ledgers, which no longer waive anything
    new_outputs: tuple[str, ...] = ()  # targets and drafts whose outputs a change is meant to alter


def load_known_issues(extra: Iterable[Path] = ()) -> Sequence[KnownIssue]:
    issues: dict[str, KnownIssue] = {}
    retired: set[str] = set()
    for path in (BUILT_IN_LEDGER, *extra):
        ledger = read_yaml(path, Ledger)
        for name in ledger.retired:
            if name not in issues and name not in retired:
                close = "".join(f" (did you mean {n}?)" for n in get_close_matches(name, issues, 1))
                raise UsageError(f"{path} retires {name!r}, which is no known issue{close}")
            issues.pop(name, None)
            retired.add(name)
        for issue in ledger.issues:
            if issue.id in issues:
                raise UsageError(f"{path}: the id {issue.id!r} is taken; choose another")
            _check(issue, f"{path}, issue {issue.id}")
            fix = str(path.parent / issue.fix) if issue.fix else ""
            issues[issue.id] = msgspec.structs.replace(issue, fix=fix)
    return list(issues.values())


def _check(issue: KnownIssue, source: str) -> None:
    require_reachable(issue.case, source)
    try:
        in_condition = Where.parse(issue.where).matches(issue.case)
        for signature in issue.signatures:
            if not (signature.cause or signature.message):
                raise UsageError("give each signature a cause or a message")
            for pattern in (signature.message, f"(?:{signature.cause})"):
                re.compile(pattern)
                for sample in _SAMPLE_MESSAGES:  # Without its words, a search ends at once.
                    _found(pattern, f"{sample} {pattern} !")
            Where.parse(signature.where)
        for release in filter(None, (issue.since, issue.fixed_in)):
            Version(release)
        if issue.installed:
            Requirement(issue.installed)
    except (UsageError, re.error, InvalidVersion, InvalidRequirement, RecursionError) as error:
        raise UsageError(f"{source}: {error}") from error
    if not (issue.backends and issue.signatures):
        raise UsageError(f"{source}: name at least one backend and one signature")
    if not in_condition or issue.case.mode not in issue.modes:
        raise UsageError(f"{source}: its case lies outside its own modes or condition")
