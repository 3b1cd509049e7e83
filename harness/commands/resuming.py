"""The options with which `run --resume` goes on: those that the run began with."""

from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from specdiff.cases.errors import UsageError
from specdiff.cases.files import convert
from specdiff.cases.serving.records import Question
from specdiff.ci.changes import fork_point
from specdiff.ci.gpu_classes import class_named
from specdiff.harness.commands.deployment import search_around
from specdiff.harness.environment.sglang_source import locate_sglang
from specdiff.harness.search.engine import Engine
from specdiff.reports.options import OPTIONS, TARGET_OPTIONS, Search, Target
from specdiff.reports.records import Run
from specdiff.reports.store import RunFolder


def resumed(
    folder: RunFolder,
    target: Target,
    search: Search,
    question: Question | None,
    named: Collection[str],
) -> tuple[Target, Search]:
    """Refuses any option in `named`, and a deployment, that differs from the run's."""
    run = folder.run()
    folder.claim()
    began = convert(folder.path, run.options.get("target"), Target)
    # A run stays on the lane that it began on.
    device = "cuda" if run.kernels == "real" else "cpu"
    began = replace(began, device=device, sglang=_same_sglang(run, began))
    searched = convert(folder.path, run.options.get("search"), Search)
    changed = [n for n in named if n in TARGET_OPTIONS and _differs(n, target, began, run)]
    by_deployment = ("backends", "modes", "where") if question else ()
    others = [name for name in named if hasattr(search, name) and name not in by_deployment]
    changed += [name for name in others if getattr(search, name) != getattr(searched, name)]
    flags = [OPTIONS[name].flags[-1] for name in changed]
    if question and not flags and not _same_deployment(question, search, began, searched, run):
        flags = ["deployment"]
    if flags:
        raise UsageError(
            f"the run in {folder.path} began with another {' and '.join(flags)};"
            " leave that out to resume it, or start a new run"
        )
    return began, searched


def require_same_code(run: Run, engine: Engine) -> None:
    """Refuses to add to results that other code gave."""
    if run.content and run.content != engine.content:
        raise UsageError("SGLang or a patch has changed since this run began; start a new run")
    if not run.content and (run.commit.endswith("-dirty") or engine.target.patches):
        raise UsageError("this run does not record the edits that it tested; start a new run")


def _same_deployment(
    question: Question, given: Search, began: Target, searched: Search, run: Run
) -> bool:
    if "parts" not in run.options["search"]:  # An earlier release stored only conditions.
        return any(flag in run.command for flag in ("--server-args", "--model"))
    given = replace(given, modes=given.modes or searched.modes, where=given.where or searched.where)
    now = search_around(question, given, began)
    return (now.parts, now.untested) == (searched.parts, searched.untested)


def _differs(name: str, given: Target, began: Target, run: Run) -> bool:
    """The stored options are resolved, so the given one is too."""
    value = getattr(given, name)
    match name:
        case "device":
            return value not in ("auto", began.device)
        case "gpu_class":
            return class_named(value).architecture != run.architecture
        case "revert_pr":
            return given.revert != began.revert
        case "sglang":
            return locate_sglang(value).root != locate_sglang(began.sglang).root
        case "base":
            return fork_point(locate_sglang(began.sglang).root, value) != began.base
        case "patches" | "ledgers":
            own, stored = ([Path(p).resolve() for p in v] for v in (value, getattr(began, name)))
            return own != stored
    return bool(value != getattr(began, name))


def _same_sglang(stored: Run, target: Target) -> str | None:
    """The --sglang value that resumes a run on the code that it began with."""
    if not (version := stored.versions.get("sglang")):
        return target.sglang
    found = locate_sglang(target.sglang)
    if target.sglang is None and found.version != version and not found.commit:
        return version  # The default has moved on.
    if not stored.content and stored.commit not in ("", found.commit):
        raise UsageError(
            f"this run tested {stored.commit}, and the checkout is now at {found.commit};"
            " go back to that commit, or start a new run"
        )
    return target.sglang
