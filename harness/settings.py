"""The options of a run, as both the command line and pytest give them."""

import math
import os
from collections.abc import Iterable

import msgspec

from specdiff.cases.errors import UsageError, unknown
from specdiff.cases.histories import SERVER_FIELDS
from specdiff.cases.server_args import Deployment
from specdiff.cases.where import Where
from specdiff.harness.sglang_source import release_for
from specdiff.reference.modes import SINGLE_FORWARD_MODES, Mode
from specdiff.reports.replay import DEFAULT_TIMEOUT

REVERT_VARIABLE = "SGLANG_DEBUG_REVERT_PR"

HELP = {
    "backend": "Backends, separated by commas. Default: fa3, fa4 and trtllm_mha.",
    "mode": f"Modes, separated by commas: {', '.join(Mode)}. Default: all but the last two.",
    "where": "Steer the generator, as in 'topk>1,page_size>1'.",
    "server_args": "Search around one deployment: a pasted launch_server command line.",
    "model": "A model preset, such as llama3 or gpt-oss.",
    "model_config": "A model's config.json.",
    "seed": "One seed gives the same cases on any machine.",
    "cases": "Cases for each backend.",
    "seconds": "Stop searching after this long. Start-up and shrinking do not count.",
    "no_known": "Report known issues as failures.",
    "known": "A ledger of your own known issues. May be repeated.",
    "out": "Folder for run.json, results.jsonl and failures/.",
    "sglang": "A release or a checkout. Default: the installed SGLang, else the newest.",
    "device": "auto, cpu (emulated kernels) or cuda (real kernels).",
    "gpu_class": "Whose code paths to take on a CPU: hopper, blackwell, sm120 or a runner label.",
    "revert_pr": f"Reverse-apply a historical fix, as {REVERT_VARIABLE} does.",
    "keep_guards": "Keep the assertions that came with the reverted fix.",
    "patch": "Apply a source_patcher YAML file, in memory. May be repeated.",
    "fixed": "Apply the proposed fix of every live known issue first.",
    "sanitize": "Run under compute-sanitizer, which names a kernel's illegal access.",
    "check": "Prove that each applies, and that its case fails with it and passes without.",
    "search": "Also time a blind search for each, with only its backend and mode given.",
    "seeds": "Search with this many seeds, and take the median.",
    "from": "The oldest release to try. Default: the oldest that specdiff can drive.",
    "to": "The newest release to try. Default: the latest.",
    "stage": "Only files registered for this stage: pr (every base-* stage), nightly, ...",
    "group": "Only these folders of registered/, separated by commas.",
    "shard": "Run one of N shares of the files, balanced by their estimated times.",
    "changed": "Test the SGLang checkout's changes since it left this commit.",
    "require_all_lines": "With --changed, exit 5 if any changed line was run by no case.",
    "base": "A commit of the SGLang checkout. Only the issues that it has count as known.",
    "dry_run": "Print the plan, and run nothing.",
    "matrix": "Print the plan as a GitHub Actions job matrix, and run nothing.",
    "registered": "A folder of registered tests. Default: specdiff's own.",
    "run": "A run's folder, for its failures and case ids. May be repeated.",
    "no_reuse": "Run each case in a process of its own, so that none can affect another. Slow.",
    "file": "The file to mutate, also from within the sglang package. Default: the backend's.",
    "mutants": "Try a seeded sample of this many. Default: all.",
    "tries": "The most cases that one mutant meets. Default: all that execute its line.",
    "timeout": "Seconds after which a case counts as hung.",
}


class Target(msgspec.Struct, frozen=True, kw_only=True):
    """The code under test, and where it runs."""

    sglang: str | None = None
    device: str = "auto"
    gpu_class: str | None = None
    revert_pr: str | None = None
    keep_guards: bool = False
    patches: tuple[str, ...] = ()
    no_known: bool = False
    ledgers: tuple[str, ...] = ()
    timeout: float = DEFAULT_TIMEOUT
    sanitize: bool = False
    no_reuse: bool = False
    fixed: bool = False
    base: str | None = None  # a commit of the checkout; only its issues count as known

    def __post_init__(self) -> None:
        require_positive("--timeout", self.timeout)

    @property
    def revert(self) -> str | None:
        """The option, else SGLang's variable. 0 means none, as it does to SGLang."""
        name = (self.revert_pr or os.environ.get(REVERT_VARIABLE, "")).strip().lstrip("#")
        return None if name in ("", "0") else name

    def having(self, modes: Iterable[Mode]) -> "Target":
        """On an older release, if the default one is in use and lacks one of these modes."""
        return msgspec.structs.replace(self, sglang=release_for(modes, self.sglang))


class Search(msgspec.Struct, frozen=True, kw_only=True):
    """Which cases to try. Empty `backends` and `modes` mean the defaults."""

    backends: tuple[str, ...] = ()
    modes: tuple[Mode, ...] = ()
    where: str = ""
    seed: int = 0
    cases: int | None = None
    seconds: float | None = None
    exit_first: bool = False

    def __post_init__(self) -> None:
        require_positive("--cases", self.cases)
        require_positive("--seconds", self.seconds)

    def around(self, deployment: Deployment) -> "Search":
        """--backend and --mode take precedence, and --where does for the fields that it names."""
        given = Where.parse(self.where)
        implied = deployment.where.without([clause.field for clause in given.clauses])
        if self.modes and set(self.modes).isdisjoint(SINGLE_FORWARD_MODES):
            implied = Where(tuple(c for c in implied.clauses if c.field in SERVER_FIELDS))
        return msgspec.structs.replace(
            self,
            backends=self.backends or deployment.backends,
            modes=self.modes or deployment.modes,
            where=str(implied & given),
        )


def require_positive(option: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise UsageError(f"{option} is {value:g}; give a number above 0")


def split_names(values: Iterable[str] | None) -> tuple[str, ...]:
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
