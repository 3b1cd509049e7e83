"""The records that a run stores. docs/formats.md describes them."""

import itertools
from typing import Any, Literal

import msgspec

from specdiff.cases.case import Case
from specdiff.cases.features import Features
from specdiff.cases.files import FORMAT

Verdict = Literal["pass", "fail", "crash", "known", "unsupported", "error", "inherited"]
# The stored cause of an `unsupported` case that passed every oracle, and had no batch for one of
# its graphs or features.
NO_OCCASION = "needs no graph"
OTHER_OUTPUTS = "other outputs than on the base"  # how such a cause begins


class SeenKeys(msgspec.Struct, frozen=True):
    """One query's view of a stretch of its request's keys, which begins at `first`."""

    request: int
    query: int  # its own index among the request's keys
    first: int
    slots: list[int]  # none where they are the tokens in a recurrent state
    expected: list[int]
    seen: list[int]  # how many times
    foreign: int  # keys of other requests that it saw


class Frame(msgspec.Struct, frozen=True):
    file: str  # from `sglang/` on
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line} in {self.function}"


class Origin(msgspec.Struct, frozen=True):
    """A line of SGLang that had a part in a failure, and some of its callers."""

    part: str  # as in "written"
    frames: tuple[Frame, ...]  # the innermost first
    tick: int = -1
    # How often the line had been reached in that tick, by then. 0 if it raised.
    hit: int = 0


class Mark(msgspec.Struct, frozen=True, omit_defaults=True):
    """One thing that happened to a request, or with -1 for that, to a stream or the server."""

    tick: int
    request: int
    kind: str
    detail: str = ""
    # Of a verify: each node's token and parent, and the nodes that it accepted.
    tokens: list[int] = []
    parents: list[int] = []
    accepted: list[int] = []
    node: int = 0
    rank: int = 0
    stream: str = ""


class Timeline(msgspec.Struct, frozen=True):
    marks: list[Mark]
    last_tick: int
    slot: int | None = None  # the one that the failure names
    owners: list[list[str]] = []  # of that slot, by tick


class Diagnosis(msgspec.Struct, frozen=True):
    origins: list[Origin] = []
    wrong_from: int | None = None  # the first tick at which something was wrong
    hunk: str = ""  # of the change under test: the one that makes the case fail
    timeline: Timeline | None = None


class Row(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """The part of a Result that tables need. It reads several times faster."""

    format: int = FORMAT
    case_id: str
    backend: str
    mode: str
    execution: str
    kernels: Literal["real", "emulated"]
    verdict: Verdict
    oracle: str | None = None
    cause: str = ""
    message: str = ""
    known_issue: str | None = None
    confirmed: bool = False  # whether a known case passes with the proposed fixes
    headroom: float | None = None
    seconds: float = 0.0

    @property
    def failed(self) -> bool:
        return self.verdict in ("fail", "crash")


class Result(Row, frozen=True, kw_only=True):
    """One line of results.jsonl."""

    case: Case
    features: Features
    events: dict[str, int] = {}
    keys: SeenKeys | None = None
    at: float = 0.0
    fixed: bool = False  # whether this is its result with the proposed fixes
    diagnosis: Diagnosis | None = None  # of a saved failure


class Changes(msgspec.Struct, frozen=True, kw_only=True):
    """How much of a checkout's changed code a run's judged cases ran."""

    reached: int
    unreached: dict[str, list[int]]  # lines, by path in the checkout
    require_all: bool = False
    # A line for each function that had to run and did not. None in a run that went by lines alone.
    untested: list[str] | None = None

    @property
    def tested(self) -> bool:
        if self.unreached and self.require_all:
            return False
        if self.untested is None:
            return self.reached > 0 or not self.unreached
        return not self.untested

    @property
    def summary(self) -> str:
        total = self.reached + sum(map(len, self.unreached.values()))
        return f"judged cases ran {self.reached} of {total} changed lines"

    @property
    def unreached_spans(self) -> list[tuple[str, str]]:
        return [(path, _spans(lines)) for path, lines in self.unreached.items()]


def _spans(lines: list[int]) -> str:
    runs = itertools.groupby(enumerate(sorted(lines)), key=lambda pair: pair[1] - pair[0])
    spans = ([line for _, line in run] for _, run in runs)
    return ", ".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


class Run(msgspec.Struct, frozen=True, kw_only=True):
    """run.json."""

    format: int = FORMAT
    command: str
    started: str
    seed: int
    patches: list[str]
    device: str
    kernels: str
    architecture: str
    versions: dict[str, str]
    options: dict[str, Any]
    unsupported: dict[str, list[str]] = {}  # modes, by backend
    commit: str = ""  # of an SGLang checkout
    asked: dict[str, list[str]] = {}  # the modes that it has to test, by backend
    unfinished: bool = False  # still running, or stopped
    changes: Changes | None = None  # of `suite --changed`
    untested: list[str] = []  # the features, and the parts of a deployment, with no judged case
    content: str = ""  # a digest of the code under test, with its patches

    @property
    def sglang(self) -> str:
        return name_sglang(self.versions.get("sglang", "not used"), self.commit)


def name_sglang(version: str, commit: str) -> str:
    stated = "" if commit and version == "unknown" else f" {version}"
    return f"SGLang{stated}{f' at {commit}' if commit else ''}"


class TestOutcome(msgspec.Struct, frozen=True, kw_only=True):
    """One line of tests.jsonl."""

    format: int = FORMAT
    id: str  # within `registered/`
    outcome: str
    seconds: float
    message: str = ""


class RevertCheck(msgspec.Struct, frozen=True, kw_only=True):
    """One entry of reverts.json. `cases` and `seconds` are a search's, to its first failure."""

    name: str
    bug: str
    backend: str
    mode: str
    kernels: Literal["real", "emulated"]
    verdict: Literal["pass", "fail", "unsupported"]
    message: str  # the reverted case's failure, or why the check did not pass
    searched: bool = False
    cases: int | None = None
    seconds: float | None = None


class RevertChecks(msgspec.Struct, frozen=True):
    format: int
    reverts: list[RevertCheck]


class MutantCheck(msgspec.Struct, frozen=True, kw_only=True):
    file: str
    line: int
    function: str
    kind: str
    original: str
    replacement: str
    cases: int  # how many it met
    caught_by: str | None  # an oracle, or `error`
    case_id: str | None


class FileCoverage(msgspec.Struct, frozen=True, kw_only=True):
    file: str
    branches: int
    taken: int
    never_called: list[str]
    not_taken: dict[str, list[tuple[int, int]]]  # by function: from one line to another


class Mutation(msgspec.Struct, frozen=True, kw_only=True):
    """mutants.json."""

    format: int = FORMAT
    run: Run
    coverage: list[FileCoverage]
    unexecuted: int  # mutants on lines that no passing case executes
    mutants: list[MutantCheck]
