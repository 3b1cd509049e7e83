"""The registered test files: which there are, where each runs, and how they are shared out."""

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from specdiff.cases.errors import UsageError, unknown
from specdiff.ci.gpu_classes import CPU, GPU_CLASSES, GPUClass

# Beside `ci/` both in a checkout and in the installed package.
BUILT_IN = Path(__file__).resolve().parents[1] / "registered"
PULL_REQUEST = "pr"  # stands for every base-* stage
_MARKERS = ("register_cuda_ci", "register_cpu_ci", "register_emulated_ci")
_POSITIONAL = ("est_time", "suite", "nightly", "disabled")


@dataclass(frozen=True)
class Registration:
    file: Path
    gpu_class: GPUClass
    stage: str
    seconds: float

    def is_in(self, stage: str | None) -> bool:
        on_pull_requests = stage == PULL_REQUEST and self.stage.startswith("base-")
        return on_pull_requests or stage in (None, self.stage)


def registrations(file: Path) -> list[Registration]:
    """A file's enabled registrations. As in SGLang, only top-level calls with literals count."""
    try:
        statements = ast.parse(file.read_bytes()).body
        calls = [s.value for s in statements if isinstance(s, ast.Expr)]
        found = [_read(file, call) for call in calls if isinstance(call, ast.Call)]
    except (SyntaxError, ValueError, KeyError, TypeError) as error:
        message = f"cannot read the registration of {file} ({error}); see docs/ci.md"
        raise UsageError(message) from error
    return list(filter(None, found))


def _read(file: Path, call: ast.Call) -> Registration | None:
    marker = getattr(call.func, "id", None)
    if marker not in _MARKERS:
        return None
    nodes = dict(zip(_POSITIONAL, call.args, strict=False))
    nodes |= {str(keyword.arg): keyword.value for keyword in call.keywords}
    if loose := [name for name, node in nodes.items() if not isinstance(node, ast.Constant)]:
        raise ValueError(f"{loose[0]} must be a literal")
    given = {name: ast.literal_eval(node) for name, node in nodes.items()}
    if marker == "register_emulated_ci":
        return Registration(file, CPU, "base-a", float(given["est_time"]))
    suite = given.get("suite") or f"{given['stage']}-test-{given['runner_config']}"
    stage, _, config = suite.partition("-test-")
    if given.get("disabled") is not None:
        return None
    gpu_class = next((c for c in GPU_CLASSES if c.runner_config == config), None)
    if marker == "register_cpu_ci":
        gpu_class = CPU
    if gpu_class is None:
        raise ValueError(f"no GPU class has the runner config {config!r}")
    return Registration(file, gpu_class, stage, float(given["est_time"]))


def node_of(file: str, selector: str) -> str:
    """The pytest node id for a file and a selector in unittest's form, `Class.method`."""
    names, bracket, parameters = selector.partition("[")
    return f"{file}::{names.replace('.', '::')}{bracket}{parameters}" if selector else file


def files_in(folder: Path) -> list[Path]:
    return sorted(folder.rglob("test_*.py"))


def groups(root: Path) -> list[str]:
    folders = {parent for file in files_in(root) for parent in file.relative_to(root).parents}
    return sorted(folder.as_posix() for folder in folders - {Path()})


def group_files(root: Path, name: str) -> list[Path]:
    """The files of a group. The name must be a listed group, so it cannot lead out of `root`."""
    if (group := name.strip().strip("/")) not in groups(root):
        raise unknown("group", name, groups(root))
    return files_in(root / group)


def in_stage(files: Iterable[Path], stage: str | None) -> list[Registration]:
    return [r for file in files for r in registrations(file) if r.is_in(stage)]


def select(files: Iterable[Path], gpu_class: GPUClass, stage: str | None) -> list[Registration]:
    """One registration for each file that the class runs in that stage."""
    chosen = {r.file: r for r in in_stage(files, stage) if gpu_class.can_run(r.gpu_class)}
    return list(chosen.values())


def require_stage(files: Iterable[Path], stage: str | None) -> None:
    stages = {PULL_REQUEST, *(r.stage for file in files for r in registrations(file))}
    if stage is not None and stage not in stages:
        raise unknown("stage", stage, sorted(stages))


def read_shard(which: str | None) -> tuple[int, int]:
    """Parses `I/N`, in which I counts from 1."""
    match = re.fullmatch(r"(\d{1,4})/(\d{1,4})", which or "1/1")
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--shard is {which!r}; write it as I/N, such as 1/3")
    return int(match[1]), int(match[2])


def shard(chosen: Sequence[Registration], which: str | None) -> list[Registration]:
    """The files of shard `which`. As in SGLang, the longest file goes to the lightest shard."""
    index, count = read_shard(which)
    shards: list[list[Registration]] = [[] for _ in range(count)]
    for registration in sorted(chosen, key=lambda r: (-r.seconds, r.file)):
        min(shards, key=total_seconds).append(registration)
    return sorted(shards[index - 1], key=lambda r: r.file)


def total_seconds(chosen: Iterable[Registration]) -> float:
    return sum(registration.seconds for registration in chosen)
