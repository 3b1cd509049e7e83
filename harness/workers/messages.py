"""What the supervisor and a worker tell each other, as lines of JSON."""

from typing import Literal, TypeVar

import msgspec

from specdiff.cases.case import Case
from specdiff.harness.environment.adapter_file import AdapterFile
from specdiff.harness.lane import Lane
from specdiff.harness.trace.suspect import Suspect
from specdiff.reports.records import NO_OCCASION, Origin, Result, SeenKeys, Timeline

_OfAWitness = Literal["write", "score"]
_OfAFailure = Literal["record", "locate", "draw", "debug"]
Task = Literal["check", "profile", "kit", "compile", "script", "outputs", _OfAFailure, _OfAWitness]
# The cause of an `error` that ends the run: SGLang lacks a name that the case needs.
MISSING_NAME = "missing name"
# So does leaving a debugger.
QUIT = "debugger quit"


class Setup(msgspec.Struct, frozen=True):
    lane: Lane
    backends: tuple[str, ...]
    sglang_root: str | None
    # A JSON file of patched texts by path. Each new child of a worker reads it again.
    patches_file: str = ""
    launcher: tuple[str, ...] = ()  # a command to run the worker under
    reuse: bool = True  # whether a child runs more than one job
    adapter_file: AdapterFile | None = None
    kernel_cache: str = ""  # the folder, on a GPU
    cute_target: str = ""


_PLAYING = ("check", "profile", "record", "locate", "debug")


class Job(msgspec.Struct, frozen=True):
    backend: str
    case: Case
    task: Task = "check"
    traced: tuple[str, ...] = ()  # files whose executed branches the outcome lists
    kernel: str = ""  # the kind of kernel that a `compile` task is for
    # The test for `script`, the trace for `draw`, its path for `record`, the old
    # answers for `outputs`, or a witness's folder.
    text: str = ""
    suspect: Suspect | None = None  # for `locate` and `draw`
    stop_at: Origin | None = None  # for `debug`
    rank: int = 0  # of several processes, the one whose failure is looked into
    on_console: bool = False  # the user reads its output, and may answer a debugger

    @property
    def forks(self) -> bool:
        """Whether its worker starts a process for each further rank."""
        return self.case.has_peers and self.task in _PLAYING


class Ready(msgspec.Struct, frozen=True, tag=True):
    pid: int
    worker: int  # its parent, which leads their process group


class Started(msgspec.Struct, frozen=True, tag=True):
    """Says that a job has begun, so that a death from now on is blamed on that job."""


class Outcome(msgspec.Struct, frozen=True, tag=True):
    """A job's result. Failures with the same `cause` are grouped and shrunk together."""

    verdict: Literal["pass", "fail", "crash", "unsupported", "error"]
    oracle: str | None = None
    cause: str = ""
    message: str = ""
    headroom: float | None = None
    events: dict[str, int] = {}
    keys: SeenKeys | None = None
    seconds: float = 0.0
    compiling: float = 0.0  # of those
    arcs: dict[str, list[tuple[int, int]]] = {}
    profile: dict[str, float] = {}
    # Of a failure:
    rank: int = 0  # the index of the process that failed
    log: str = ""
    trace: str = ""
    suspect: Suspect | None = None
    origins: list[Origin] = []
    timeline: Timeline | None = None

    @property
    def failed(self) -> bool:
        return self.verdict in ("fail", "crash")

    @property
    def passed_the_oracles(self) -> bool:
        return self.verdict == "pass" or self.cause == NO_OCCASION


class Survey(msgspec.Struct, frozen=True):
    used: list[str]  # the places in SGLang that were looked up
    misfits: list[str]
    offered: dict[str, list[str]]  # SGLang's algorithms, backends and speculative flags


class Died(msgspec.Struct, frozen=True, tag=True):
    exit_code: int  # negative: the signal


class Unusable(msgspec.Struct, frozen=True, tag=True):
    reason: str
    has_way_out: bool = False  # whether the reason also says what to do


Message = Ready | Started | Outcome | Died | Unusable
Judged = TypeVar("Judged", Outcome, Result)


def with_note(judged: Judged, note: str) -> Judged:
    return msgspec.structs.replace(judged, message=f"{judged.message}\n{note}".strip())
