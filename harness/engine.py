"""The one engine behind the command line and pytest: cases in, results out."""

import dataclasses
import shlex
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from specdiff.cases.case import Case
from specdiff.cases.errors import UsageError
from specdiff.cases.features import features
from specdiff.cases.known import KnownIssue, load_known_issues
from specdiff.cases.patches import load_patches
from specdiff.cases.validity import problem
from specdiff.harness.backends.record import SGLANG_DRIVER, Backend
from specdiff.harness.backends.registry import (
    DEFAULT_BACKENDS,
    all_backends,
    find_backend,
    registered_in,
    require_known,
)
from specdiff.harness.machine import (
    choose_lane,
    missing_modules,
    package_versions,
    sanitizer_command,
)
from specdiff.harness.patching.fixes import apply_fixes
from specdiff.harness.patching.reverts import revert_patches
from specdiff.harness.patching.sources import patched_sources
from specdiff.harness.settings import Search, Target
from specdiff.harness.sglang_source import find_sglang
from specdiff.harness.workers.messages import Job, Outcome, Setup
from specdiff.harness.workers.pool import Pool
from specdiff.reports.records import Result, Run
from specdiff.reports.replay import replay_command

_STORED = frozenset(Outcome.__struct_fields__).intersection(Result.__struct_fields__)


class Engine:
    """Checks every option when built. Workers start with the first case; close() ends them."""

    def __init__(self, target: Target, backends: Iterable[str] = (), workers: int = 1) -> None:
        self.target, self.workers = target, workers
        self._resolved_target = msgspec.structs.replace(target, revert_pr=target.revert or "0")
        self._pool: Pool | None = None
        self._lender: Engine | None = None
        self.lane, why_emulated = choose_lane(target.device, target.gpu_class)
        self.notices = [f"emulating, because {why_emulated}"] if why_emulated else []
        self.backends = self._usable(tuple(backends))
        issues = load_known_issues(map(Path, target.ledgers))
        if target.keep_guards and not target.revert:
            raise UsageError("--keep-guards has no revert to apply to; add --revert-pr N")
        patches = [patch for path in target.patches for patch in load_patches(Path(path))]

        uses_sglang = any(find_backend(name).driver == SGLANG_DRIVER for name in self.backends)
        self.sglang = find_sglang(target.sglang) if uses_sglang else None
        root, version = (self.sglang.root, self.sglang.version) if self.sglang else (None, "")
        self.notices += _misspelt_backends(issues, root) if target.ledgers else []
        lane = self.lane
        self.known_issues = [
            i for i in issues if i.is_live(version, lane.architecture, lane.kernels)
        ]
        self._absent_modes = self.sglang.absent_modes() if self.sglang else frozenset()
        if target.revert:
            bug, reverting = revert_patches(target.revert, self.sglang, target.keep_guards)
            self.notices.append(f"the bug that comes back: {bug}")
            patches = reverting + patches
        launcher = sanitizer_command(lane) if target.sanitize else ()
        self.sources = patched_sources(patches, root)
        if target.fixed:
            fixed = apply_fixes(self.known_issues, root, self.sources)
            self.sources = fixed.sources
            self.notices += [f"not fixed: {name}: {why}" for name, why in fixed.unfixed.items()]
            self.known_issues = [i for i in self.known_issues if i.id in fixed.unfixed]
        self._setup = Setup(
            lane,
            self.backends,
            str(root) if root else None,
            launcher=launcher,
            reuse=not target.no_reuse,
        )

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._pool:
            self._pool.close()
            self._pool = None

    def start(self, replaced: dict[str, str] | None = None) -> Pool:
        """`replaced` holds other texts for some files, until the next call."""
        owner = self._lender or self
        if not owner._pool:
            owner._pool = Pool(owner._setup, owner.workers, owner.target.timeout, owner.sources)
        owner._pool.patch(self.sources | (replaced or {}))
        return owner._pool

    def variant(self, backends: Iterable[str] = (), **changes: object) -> "Engine":
        """An engine with other options. It borrows this one's warm workers if they can serve it."""
        target = msgspec.structs.replace(self.target, **changes)
        other = Engine(target, tuple(backends) or self.backends, self.workers)
        lender = self._lender or self
        # Stand-ins are installed for every backend, and taps only for those that were named.
        loaded = not self.lane.real or set(other.backends) <= set(lender.backends)
        alike = msgspec.structs.replace(other._setup, backends=lender.backends) == lender._setup
        if loaded and alike and target.timeout == lender.target.timeout:
            other._lender = lender
        return other

    def check(self, backend: str, case: Case) -> Result:
        """Runs one case."""
        if backend not in self.backends:
            raise UsageError(
                f"this engine runs {', '.join(self.backends)}; build one for {backend}"
            )
        if rule := problem(case):
            raise UsageError(f"this is not a case that a server can reach: {rule}")
        job = Job(backend, case)
        return self.refuse(job) or next(self.run([job]))

    def run(self, jobs: Iterable[Job]) -> Iterator[Result]:
        return (self.judge(job, outcome) for job, outcome in self.start().run(jobs))

    def backend(self, name: str) -> Backend:
        backend = find_backend(name)
        in_sglang = backend.driver == SGLANG_DRIVER
        return (
            dataclasses.replace(backend, absent_modes=self._absent_modes) if in_sglang else backend
        )

    def refuse(self, job: Job) -> Result | None:
        reason = self.backend(job.backend).refusal(job.case, self.lane.architecture)
        return self._result(job, verdict="unsupported", message=reason) if reason else None

    def judge(self, job: Job, outcome: Outcome) -> Result:
        result = self._result(job, **{name: getattr(outcome, name) for name in _STORED})
        involved = find_backend(job.backend).involved_in(job.case)
        failure = (job.case, outcome.oracle or "", outcome.message)
        for issue in self.known_issues if result.failed else ():
            if any(issue.explains(part.name, *failure) for part in involved):
                verdict = result.verdict if self.target.no_known else "known"
                return msgspec.structs.replace(result, verdict=verdict, known_issue=issue.id)
        return result

    def replay_command(self, case_file: Path) -> str:
        return replay_command(case_file, msgspec.to_builtins(self._resolved_target))

    def describe_run(
        self, command: list[str], search: Search, unsupported: dict[str, list[str]] | None = None
    ) -> Run:
        target = self.target
        guards = " (guards kept)" if target.keep_guards else ""
        return Run(
            command=shlex.join(command),
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            seed=search.seed,
            patches=[f"revert {target.revert}{guards}"] * bool(target.revert) + [*target.patches],
            device=self.lane.device_name,
            kernels=self.lane.kernels,
            architecture=self.lane.architecture.value,
            versions=package_versions() | ({"sglang": self.sglang.version} if self.sglang else {}),
            options=msgspec.to_builtins({"target": self._resolved_target, "search": search}),
            unsupported=unsupported or {},
        )

    def _usable(self, asked_for: tuple[str, ...]) -> tuple[str, ...]:
        for name in asked_for:
            require_known(name, lambda: find_sglang(self.target.sglang).root)
        usable = []
        for backend in map(find_backend, asked_for or DEFAULT_BACKENDS):
            missing = ", ".join(missing_modules(backend)) if self.lane.real else ""
            if not missing:
                usable.append(backend.name)
            elif asked_for:
                raise UsageError(
                    f"{backend.name} needs {missing}; install that, or use --device cpu to emulate"
                )
            else:
                self.notices.append(f"leaving out {backend.name}, which needs {missing}")
        return tuple(usable)

    def _result(self, job: Job, **outcome: object) -> Result:
        case = job.case
        return Result(
            case_id=case.id,
            case=case,
            features=features(case),
            backend=job.backend,
            mode=case.mode.value,
            execution=case.execution,
            kernels=self.lane.kernels,
            **outcome,  # type: ignore[arg-type]
        )


def _misspelt_backends(issues: Iterable[KnownIssue], sglang_root: Path | None) -> list[str]:
    """No error, since one ledger may serve machines that have different backends."""
    names = {*all_backends(), *(registered_in(sglang_root) if sglang_root else ())}
    return [
        f"known issue {issue.id} names {name}, which is no backend here"
        for issue in issues
        for name in issue.backends
        if name not in names
    ]
