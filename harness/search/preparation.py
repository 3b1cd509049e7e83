"""What an engine works out from its options before any case runs."""

import shlex
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path

import msgspec

from specdiff.cases.errors import UsageError, unknown
from specdiff.cases.files import read_yaml
from specdiff.cases.known import KnownIssue, Ledger, load_known_issues
from specdiff.cases.models.records import DEFAULT, DRAFTS, TARGETS
from specdiff.cases.patches import load_patches
from specdiff.harness.backends import registry
from specdiff.harness.environment.checkouts import LEDGER_NAME, own_files
from specdiff.harness.environment.machine import missing_modules, package_versions
from specdiff.harness.environment.sglang_source import SGLangSource, find_sglang
from specdiff.harness.lane import Lane
from specdiff.reports.options import Search, Target
from specdiff.reports.records import Run


def usable_backends(
    asked_for: tuple[str, ...], target: Target, lane: Lane, notices: list[str]
) -> tuple[str, ...]:
    """The named backends, or else the default ones whose kernels are installed."""
    for name in asked_for:
        registry.require_known(name, lambda: find_sglang(target.sglang).root)
    usable = []
    for backend in map(registry.find_backend, asked_for or registry.DEFAULT_BACKENDS):
        missing = ", ".join(missing_modules(backend.needs)) if lane.real else ""
        if not missing:
            usable.append(backend.name)
        elif asked_for:
            raise UsageError(
                f"{backend.name} needs {missing}; install that, or use --device cpu to emulate"
            )
        else:
            notices.append(f"leaving out {backend.name}, which needs {missing}")
    return tuple(usable)


def read_ledgers(target: Target, root: Path | None, notices: list[str]) -> list[KnownIssue]:
    """The known issues: specdiff's, the checkout's and those of --known."""
    own = own_files(root, LEDGER_NAME) if root else []
    paths = {path.resolve(): path for path in (*own, *map(Path, target.ledgers))}
    issues = list(load_known_issues(paths.values()))
    notices += [f"using the checkout's ledger, {path}" for path in own]
    notices += _absent_backends(issues, root) if paths else []
    for issue in issues:
        if issue.fix:
            load_patches(Path(issue.fix))  # A bad file is refused before any case runs.
    return issues


def read_new_outputs(target: Target, root: Path | None, notices: list[str]) -> set[str]:
    """The targets and drafts that a ledger lets compute something else than on the base."""
    names: set[str] = set()
    for path in (*(own_files(root, LEDGER_NAME) if root else []), *map(Path, target.ledgers)):
        for name in read_yaml(path, Ledger).new_outputs:
            if name not in TARGETS and name not in DRAFTS:
                raise unknown("name in new_outputs", name, [*TARGETS, *DRAFTS])
            notices.append(
                f"the outputs of {name} are not compared with the base's, as {path} asks"
            )
            names.add(name)
    return names


def _absent_backends(issues: Iterable[KnownIssue], root: Path | None) -> Iterator[str]:
    """Refuses a misspelt backend. Any other gets a notice: a ledger may serve several machines."""
    names = [DEFAULT, *registry.all_backends(), *(registry.registered_in(root) if root else ())]
    for issue in issues:
        for name in (*issue.backends, *(s.backend for s in issue.signatures if s.backend)):
            if name in names:
                continue
            if close := get_close_matches(name.lower(), names, 1):
                raise UsageError(
                    f"known issue {issue.id} names the unknown backend {name!r}"
                    f" (did you mean {close[0]}?); correct it in the ledger"
                )
            yield f"known issue {issue.id} names {name}, which is no backend here"


def describe_run(
    command: list[str],
    target: Target,
    search: Search,
    lane: Lane,
    sglang: SGLangSource | None,
    unsupported: dict[str, list[str]] | None,
) -> Run:
    """The record for `run.json`, as it stands when a run begins."""
    guards = " (guards kept)" if target.keep_guards else ""
    return Run(
        command=shlex.join(command),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        seed=search.seed,
        patches=[
            *([f"revert {target.revert}{guards}"] if target.revert else []),
            *target.patches,
            *(["the proposed fixes"] if target.fixed else []),
        ],
        device=lane.device_name,
        kernels=lane.kernels,
        architecture=lane.architecture.value,
        versions=package_versions() | ({"sglang": sglang.version} if sglang else {}),
        options=msgspec.to_builtins({"target": target, "search": search}),
        unsupported=unsupported or {},
        unfinished=True,
        commit=sglang.commit if sglang else "",
    )
