"""The options of a run, declared once for the command line, pytest, `run.json` and replay lines."""

import math
import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_origin, get_type_hints

import msgspec

from specdiff.cases.errors import UsageError, require_utf8, unknown
from specdiff.cases.families import default_modes
from specdiff.cases.features.sparse import SPARSE_FIELDS
from specdiff.cases.models.records import DEFAULT
from specdiff.cases.serving.parts import Part, narrowed
from specdiff.cases.where import Where
from specdiff.ci.registry import read_shard
from specdiff.reference.modes import Mode

REVERT_VARIABLE = "SGLANG_DEBUG_REVERT_PR"
_MODES_HELP = f"{', '.join(Mode)}. Default: all but sampling, and few of model."
Names = tuple[str, ...]
PLANS = ("frugal", "wide")
R = TypeVar("R", "Target", "Search")


class Topic(StrEnum):
    """The headings of `--help`, in their order."""

    DEPLOYMENT = "Test what you serve"
    CASES = "Choose the cases"
    BUDGET = "Set how long it runs"
    CODE = "Choose the code under test"
    KNOWN = "Handle known bugs"
    MACHINE = "Choose where it runs"
    OUTPUT = "Keep the results"


@dataclass(frozen=True)
class Option:
    """`usage` is the flag and its value's name, as in `--seed N`. A switch has no value."""

    usage: str
    help: str
    kind: type = str
    # For a flag that may be repeated: turns all of its values into the field's.
    gather: Callable[[list[str]], object] | None = None
    replayed: bool = True  # whether a failure may depend on it

    @property
    def flags(self) -> list[str]:
        return self.usage.split()[0].split("/")

    @property
    def metavar(self) -> str:
        return self.usage.partition(" ")[2]


def split_names(values: Iterable[str] | None) -> Names:
    names = (name.strip() for value in values or () for name in value.split(","))
    return tuple(dict.fromkeys(filter(None, names)))


def parse_where(values: Iterable[str] | None) -> str:
    return str(Where.parse(",".join(values or ())))


def parse_modes(values: Iterable[str] | None) -> tuple[Mode, ...]:
    names = [name.lower() for name in split_names(values)]
    for name in names:
        if name not in list(Mode):
            raise unknown("mode", name, Mode)
    return tuple(map(Mode, names))


class Target(msgspec.Struct, frozen=True, kw_only=True):
    """The code under test, and where it runs."""

    sglang: Annotated[
        str | None,
        Option("--sglang RELEASE|PATH", "Default: the installed SGLang, else the newest release."),
    ] = None
    device: Annotated[
        str, Option("--device DEVICE", "auto, cpu (emulated kernels) or cuda (real kernels).")
    ] = "auto"
    gpu_class: Annotated[
        str | None,
        Option("--gpu-class LABEL", "Code paths for a CPU: hopper, blackwell, sm120 or a runner."),
    ] = None
    revert_pr: Annotated[
        str | None, Option("--revert-pr N", f"Reverse-apply a fix, as {REVERT_VARIABLE} does.")
    ] = None
    base: Annotated[
        str | None, Option("--base COMMIT", "Only the issues that this commit has count as known.")
    ] = None
    only_new: Annotated[
        bool,
        Option("--only-new", "A failure that the base has too is no failure.", replayed=False),
    ] = False
    timeout: Annotated[
        float, Option("--timeout S", "Seconds after which a case counts as hung.", float)
    ] = 600.0  # A case may have to compile a kernel.
    ledgers: Annotated[
        Names, Option("--known FILE", "Your own known issues. May be repeated.", gather=tuple)
    ] = ()
    patches: Annotated[
        Names, Option("--patch FILE", "Apply a source_patcher YAML. May be repeated.", gather=tuple)
    ] = ()
    adapter: Annotated[
        str | None,
        Option("--adapter FILE", "Adapts specdiff to a branch. Default: its specdiff_adapter.py."),
    ] = None
    keep_guards: Annotated[bool, Option("--keep-guards", "Keep the fix's assertions.")] = False
    no_known: Annotated[bool, Option("--no-known", "Report known issues as failures.")] = False
    fixed: Annotated[bool, Option("--fixed", "Apply the fixes of live known issues first.")] = False
    sanitize: Annotated[
        bool, Option("--sanitize", "Run under compute-sanitizer's memcheck.", replayed=False)
    ] = False
    no_reuse: Annotated[
        bool, Option("--no-reuse", "Run each case in a process of its own. Slow.", replayed=False)
    ] = False

    def __post_init__(self) -> None:
        require_positive("--timeout", self.timeout)
        for path in filter(None, (self.sglang, self.adapter, *self.ledgers, *self.patches)):
            require_utf8(str(path))

    @property
    def revert(self) -> str | None:
        """The option, else SGLang's variable. 0 means none, as it does to SGLang."""
        name = (self.revert_pr or os.environ.get(REVERT_VARIABLE, "")).strip().lstrip("#")
        return None if name in ("", "0") else name


class Search(msgspec.Struct, frozen=True, kw_only=True):
    """Which cases to try. Empty `backends` and `modes` mean the defaults."""

    backends: Annotated[
        Names, Option("--backend A,B", "Default: fa3, fa4 and trtllm_mha.", gather=split_names)
    ] = ()
    modes: Annotated[tuple[Mode, ...], Option("--mode A,B", _MODES_HELP, gather=parse_modes)] = ()
    where: Annotated[
        str, Option("--where CONDITIONS", "Such as 'topk>1,page_size>1'.", gather=parse_where)
    ] = ""
    seed: Annotated[int, Option("--seed N", "One seed and plan give the same cases.", int)] = 0
    cases: Annotated[int | None, Option("--cases N", "Cases for each backend.", int)] = None
    seconds: Annotated[
        float | None,
        Option("--seconds S", "Search this long; loading and compiling aside.", float),
    ] = None
    share: Annotated[
        str | None, Option("--shard I/N", "Run one of N shares of the search's cases.")
    ] = None
    plan: Annotated[
        str, Option("--plan PLAN", "frugal (few kernels; default on a GPU) or wide.")
    ] = ""
    exit_first: Annotated[bool, Option("-x/--exitfirst", "Stop at the first failure.")] = False
    # Of a deployment: what is searched, and what no case can describe.
    parts: tuple[Part, ...] = ()
    untested: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_positive("--cases", self.cases)
        require_positive("--seconds", self.seconds)
        read_shard(self.share)
        if self.plan not in ("", *PLANS):
            raise unknown("plan", self.plan, PLANS)
        if not self.backends and (self.modes or default_modes(Where.parse(self.where))) == (
            Mode.MODEL,
        ):
            msgspec.structs.force_setattr(self, "backends", (DEFAULT,))
        if not self.backends and Where.parse(self.where).excludes_zero & SPARSE_FIELDS:
            msgspec.structs.force_setattr(self, "backends", ("dsa",))

    @property
    def named_backends(self) -> tuple[str, ...]:
        return tuple(name for name in self.backends if name != DEFAULT)

    def around(self, parts: Sequence[Part], untested: Sequence[str]) -> "Search":
        """--backend and --mode take precedence, and --where does for the fields that it names."""
        parts = narrowed(parts, self.named_backends, self.modes, Where.parse(self.where))
        if not parts:
            why = "; ".join(untested) or "real classes are played only with speculation"
            raise UsageError(f"no part of this deployment can be tested: {why}")
        # With a part that names none, the engine takes the default backends.
        backends = split_names(part.backend for part in parts if all(p.backend for p in parts))
        return msgspec.structs.replace(
            self, backends=backends, parts=tuple(parts), untested=tuple(untested)
        )


def require_positive(option: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise UsageError(f"{option} is {value:g}; give a number above 0")


def _declared(record: type) -> dict[str, Option]:
    hints = get_type_hints(record, include_extras=True)
    return {n: hint.__metadata__[0] for n, hint in hints.items() if get_origin(hint) is Annotated}


TARGET_OPTIONS, SEARCH_OPTIONS = _declared(Target), _declared(Search)
OPTIONS = {
    **TARGET_OPTIONS,
    **SEARCH_OPTIONS,
    "out": Option("--out DIR", "Folder for run.json, results.jsonl and failures/.", Path),
    "stage": Option("--stage STAGE", "Only files of this stage: pr (base-*), nightly, ..."),
    "groups": Option("--group A,B", "Only these folders of registered/.", gather=split_names),
    "shard": Option("--shard I/N", "One of N shares of the files, balanced by estimated time."),
}


_BY_TOPIC = {
    Topic.CASES: "backends modes where seed plan stage groups",
    Topic.BUDGET: "cases seconds share shard exit_first timeout",
    Topic.CODE: "sglang adapter revert_pr keep_guards patches base only_new",
    Topic.KNOWN: "ledgers no_known fixed",
    Topic.MACHINE: "device gpu_class sanitize no_reuse",
    Topic.OUTPUT: "out",
}
TOPICS = {name: topic for topic, names in _BY_TOPIC.items() for name in names.split()}


def read_option(name: str, typed: Any) -> Any:
    """An option's value, from what the command line's or pytest's parser made of it."""
    gather = OPTIONS[name].gather
    return gather(typed or []) if gather else typed


def read_record(record: type[R], typed: Mapping[str, Any]) -> R:
    """A Target or a Search. Options that were not given keep their defaults."""
    given = (name for name in record.__struct_fields__ if typed.get(name) is not None)
    return record(**{name: read_option(name, typed[name]) for name in given})


def option_words(target: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The flags and values of a stored Target that a failure may depend on."""
    words, usual = [], Target()
    for name, option in TARGET_OPTIONS.items():
        value = target.get(name)
        unset = value == getattr(usual, name) or (name, value) == ("revert_pr", "0")
        if unset or not (value and option.replayed):
            continue
        for one in value if option.gather else [value]:
            text = f"{one:g}" if isinstance(one, float) else str(one)
            words.append((option.flags[-1], text if option.metavar else ""))
    return words


def replay_command(case_file: Path, target: Mapping[str, Any], *, fixed: bool = False) -> str:
    """`fixed` is for a failure that was found with the proposed fixes applied."""
    words = option_words({**target, "fixed": True} if fixed else target)
    options = (word for pair in words for word in pair if word)
    return shlex.join(["specdiff", "replay", str(case_file), *options])
