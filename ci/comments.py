"""Plans the jobs for SGLang's slash commands. Names are only matched against existing files."""

import ast
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path

from specdiff.cases.errors import UsageError, unknown
from specdiff.cases.files import CaseFile
from specdiff.ci.gpu_classes import GPU_CLASSES, GPUClass
from specdiff.ci.registry import files_in, group_files, registrations

COMMANDS = ("/rerun-group", "/rerun-test", "/rerun-failed-ci")
OWN_PREFIX = "/specdiff"  # SGLang's own handler ignores `/specdiff rerun-group`.
_CASE_ID = re.compile(r"[0-9a-f]{6,12}")
_SELECTOR = re.compile(r"(\w+(?:\.\w+)*)(\[[^`\s]*\])?", re.ASCII)


@dataclass(frozen=True)
class TestJob:
    gpu_class: GPUClass
    path: str  # within `registered/`
    selector: str
    stage: str


@dataclass(frozen=True)
class CaseJob:
    gpu_class: GPUClass
    stored: CaseFile
    fixed: bool = False  # whether it failed with the proposed fixes applied


Job = TestJob | CaseJob


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    errors: list[tuple[str, str]] = field(default_factory=list)  # what was asked, and why not

    def by_class(self) -> dict[GPUClass, list[Job]]:
        unique = list(dict.fromkeys(self.jobs))
        blocks = {c: [job for job in unique if job.gpu_class == c] for c in GPU_CLASSES}
        return {gpu_class: jobs for gpu_class, jobs in blocks.items() if jobs}


def read_comment(comment: str) -> tuple[str, list[str]]:
    """Splits a comment's first line into the command and its names. There is no quoting."""
    text = "".join(c for c in comment if unicodedata.category(c) != "Cf").strip()
    command, *words = "".join(text.splitlines()[:1]).split() or [""]
    if command == OWN_PREFIX and words:
        command = f"/{words.pop(0)}"
    if command not in COMMANDS:
        raise unknown("command", command, COMMANDS)
    if "--hw" in words:
        at = words.index("--hw")
        if not {"all", "cuda"} & set("".join(words[at + 1 : at + 2]).split(",")):
            raise UsageError("only CUDA and CPU tests are registered; use --hw cuda")
        del words[at : at + 2]
    if command != "/rerun-failed-ci" and not words:
        raise UsageError(f"{command} needs at least one name, as in '/rerun-group spec'")
    return command, words


def plan_groups(root: Path, names: Sequence[str]) -> Plan:
    """Plans /rerun-group. One unknown group cancels the whole command."""
    names = [name for word in names for name in word.split(",") if name] or names
    plan = _each(names, lambda n: [j for f in group_files(root, n) for j in jobs_of(root, f, "")])
    return Plan(errors=plan.errors) if plan.errors else plan


def plan_tests(root: Path, specs: Sequence[str], cases: Callable[[str], Sequence[Job]]) -> Plan:
    """Plans /rerun-test. A bad name does not block the others. `cases` looks up a case id."""
    # A comma within brackets belongs to a test's parameters, or to a glob.
    specs = [s for word in specs for s in re.findall(r"(?:\[[^\]]*\]|[^,])+", word)] or specs
    return _each(specs, lambda s: cases(s) if _CASE_ID.fullmatch(s) else _resolve(root, s))


def _each(names: Sequence[str], resolve: Callable[[str], Sequence[Job]]) -> Plan:
    plan = Plan()
    for name in names:
        try:
            plan.jobs += resolve(name)
        except UsageError as error:
            plan.errors.append((name, str(error)))
    return plan


def _resolve(root: Path, spec: str) -> list[TestJob]:
    name, _, selector = spec.strip("'\"`").partition("::")
    name = name.removeprefix("test/").removeprefix("registered/")
    paths = [file.relative_to(root) for file in files_in(root)]
    is_glob = any(sign in name for sign in "*?[")
    if is_glob and selector:
        raise UsageError("a glob takes no selector")

    def names_of(path: Path) -> list[str]:
        places = [path, *path.parents[:-1]] if is_glob else [path]
        return [place.as_posix() if "/" in name else place.name for place in places]

    found = [p for p in paths if any(fnmatchcase(n, name.rstrip("/")) for n in names_of(p))]
    if not found:
        close = get_close_matches(Path(name).name, [path.name for path in paths], n=1)
        hint = f"; did you mean {close[0]}?" if close else "; for a folder, use /rerun-group"
        raise UsageError(f"no registered file has this name{hint}")
    if len(found) > 1 and not is_glob:
        raise UsageError(f"several files have this name: {', '.join(map(str, found))}")
    selector = selector.replace("::", ".")
    jobs = [job for path in found for job in jobs_of(root, root / path, selector)]
    if not jobs:
        raise UsageError("it has no enabled registration")
    return jobs


def jobs_of(root: Path, file: Path, selector: str) -> list[TestJob]:
    if selector:
        match, tests = _SELECTOR.fullmatch(selector), _selectors(file)
        if not match or match[1] not in tests:
            raise unknown("test", selector, tests)
    path = file.relative_to(root).as_posix()
    stages = {r.gpu_class: r.stage for r in registrations(file)}
    return [TestJob(gpu_class, path, selector, stage) for gpu_class, stage in stages.items()]


def _selectors(file: Path) -> list[str]:
    def tests_in(body: list[ast.stmt]) -> list[str]:
        functions = (node.name for node in body if isinstance(node, ast.FunctionDef))
        return [name for name in functions if name.startswith("test")]

    body = ast.parse(file.read_bytes()).body
    names = tests_in(body)
    for holder in (statement for statement in body if isinstance(statement, ast.ClassDef)):
        names += [holder.name, *(f"{holder.name}.{name}" for name in tests_in(holder.body))]
    return names
