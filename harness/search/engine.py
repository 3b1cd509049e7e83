"""The one engine behind the command line and pytest: cases in, results out."""

import copy
import dataclasses
import functools
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from specdiff.cases.case import Case
from specdiff.cases.errors import UsageError
from specdiff.cases.families import problem
from specdiff.cases.features import features
from specdiff.cases.known import KnownIssue, load_known_issues
from specdiff.cases.patches import load_patches
from specdiff.ci.changes import fork_point
from specdiff.harness.backends.fitting import fitted
from specdiff.harness.backends.record import SGLANG_DRIVER, Backend
from specdiff.harness.backends.registry import (
    DEFAULT_BACKENDS,
    all_backends,
    find_backend,
    registered_in,
    require_known,
)
from specdiff.harness.environment.adapter_file import load_adapter_file
from specdiff.harness.environment.checkouts import LEDGER_NAME, export_base, own_files
from specdiff.harness.environment.machine import (
    choose_lane,
    missing_modules,
    package_versions,
    sanitizer_command,
)
from specdiff.harness.environment.patching.reverts import revert_patches
from specdiff.harness.environment.patching.sources import patched_sources
from specdiff.harness.environment.sglang_source import find_sglang
from specdiff.harness.search.waivers.liveness import Liveness
from specdiff.harness.search.waivers.review import Ruling, Waivers, covering, explaining
from specdiff.harness.search.waivers.rounds import Rounds
from specdiff.harness.workers.messages import MISSING_NAME, Job, Outcome, Setup
from specdiff.harness.workers.pool import Pool
from specdiff.harness.workers.trees import Pools, Tree
from specdiff.reports.options import Search, Target, replay_command
from specdiff.reports.records import Result, Run, name_sglang

_STORED = frozenset(Outcome.__struct_fields__).intersection(Result.__struct_fields__)


class Trial(NamedTuple):
    result: Result
    outcome: Outcome  # of the run that decided the result
    sources: dict[str, str]  # the patched texts of that run


class Engine:
    """Checks every option when built. Workers start with the first case; close() ends them."""

    def __init__(self, target: Target, backends: Iterable[str] = (), workers: int = 1) -> None:
        self.target, self.workers = target, workers
        self.lane, why_emulated = choose_lane(target.device, target.gpu_class)
        self.notices = [f"emulating, because {why_emulated}"] if why_emulated else []
        self.backends = self._usable(tuple(backends))
        if target.keep_guards and not target.revert:
            raise UsageError("--keep-guards has no revert to apply to; add --revert-pr N")
        patches = [patch for path in target.patches for patch in load_patches(Path(path))]

        uses_sglang = any(find_backend(name).driver == SGLANG_DRIVER for name in self.backends)
        self.sglang = find_sglang(target.sglang) if uses_sglang else None
        root = self.sglang.root if self.sglang else None
        self.ledger = self._read_ledgers(root)
        if adapter_file := load_adapter_file(target.adapter, root) if root else None:
            self.notices.append(f"using the adapter file {adapter_file.path}")
        if target.revert:
            bug, reverting = revert_patches(target.revert, self.sglang, target.keep_guards)
            self.notices.append(f"the bug that comes back: {bug}")
            patches = reverting + patches
        launcher = sanitizer_command(self.lane) if target.sanitize else ()
        self.sources = patched_sources(patches, root)
        self._setup = Setup(
            self.lane,
            self.backends,
            str(root) if root else None,
            launcher=launcher,
            reuse=not target.no_reuse,
            adapter_file=adapter_file,
        )
        self._pools, self._borrows = Pools(self._setup, workers, target.timeout), False
        self._own = Tree("own", root, self.sources)
        self._base_commit = fork_point(root, target.base) if root and target.base else None
        parts = {part.name for b in map(find_backend, self.backends) for part in b.phases or (b,)}
        self.liveness = Liveness(self.ledger, self.sglang, self.lane, parts, self.refuse)
        self._waivers = Waivers(self.liveness, self.lane, self._own, functools.cache(self._base))
        self._fixed_aside = False

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._borrows:
            self._pools.close()

    @property
    def known_issues(self) -> list[KnownIssue]:
        """Those that this tree has on these backends. Finding out may run their cases."""
        self._waivers.settle(self._pools)
        return self.liveness.live

    @property
    def unfixed(self) -> dict[str, str]:
        """Of the issues found to be live so far, why each one's fix cannot be applied."""
        return self._waivers.fixes().unfixed

    def fixed_by_change(self, modes: Collection[str]) -> list[KnownIssue]:
        """The issues of these modes that the base has and this tree has not."""
        if self.target.patches or self.target.base:
            issues = [i for i in self.liveness.relevant if any(m in modes for m in i.modes)]
            self._waivers.settle(self._pools, issues)
        return self.liveness.fixed_by_change

    @property
    def subject(self) -> str:
        """The code under test, in words."""
        if not self.sglang:
            return ", ".join(self.backends)
        return name_sglang(self.sglang.version, self.sglang.commit)

    def start(self, replaced: dict[str, str] | None = None) -> Pool:
        """`replaced` holds other texts for some files, until the next call."""
        tree = self._tree()
        return self._pools.on(dataclasses.replace(tree, sources=tree.sources | (replaced or {})))

    def start_proving(self) -> None:
        """On a GPU, starts the fixed tree's workers, so that they import beside the others."""
        likely = self._waivers.of_single_passes
        if self.lane.real and likely and not (self.target.fixed or self.target.no_known):
            self._pools.on(self._waivers.fixed_tree(likely))

    def variant(self, backends: Iterable[str] = (), **changes: object) -> "Engine":
        """An engine with other options. It borrows this one's warm workers if they can serve it."""
        target = msgspec.structs.replace(self.target, **changes)
        other = Engine(target, tuple(backends) or self.backends, self.workers)
        if self._pools.can_serve(other._setup, target.timeout):
            other._pools, other._borrows = self._pools, True
        return other

    def with_fixes(self) -> "Engine":
        """This engine on the tree that proves its waivers."""
        other = copy.copy(self)
        other.target = msgspec.structs.replace(self.target, fixed=True)
        other._borrows, other._fixed_aside = True, self._fixed_aside or not self.target.fixed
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
        return (trial.result for trial in self.trials(jobs))

    def trials(self, jobs: Iterable[Job]) -> Iterator[Trial]:
        """As they arrive. A failure that may be known comes later, once it has been reviewed."""
        rounds = Rounds(jobs, self.lane.kernels)
        reviewing = not (self.target.fixed or self.target.no_known)
        while not rounds.finished:
            tree = self._tree()
            for job, outcome in self._pools.on(tree).run(rounds.next_jobs()):
                if outcome.cause == MISSING_NAME:
                    raise UsageError(outcome.message)
                result = self.judge(job, outcome)
                if reviewing and outcome.failed and covering(job, self.liveness.relevant):
                    rounds.hold(job, outcome, explained=bool(result.known_issue))
                else:
                    yield Trial(result, outcome, tree.sources)
            if held := rounds.release():
                repeats = Counter(job for job, _ in held)
                for ruling in self._waivers.review(dict(held), self._pools):
                    trial = Trial(
                        self._ruled(ruling), ruling.proof or ruling.outcome, ruling.tree.sources
                    )
                    yield from [trial] * repeats[ruling.job]

    def backend(self, name: str) -> Backend:
        return fitted(find_backend(name), self.sglang)

    def refuse(self, job: Job) -> Result | None:
        reason = self.backend(job.backend).refusal(job.case, self.lane.architecture)
        return self._result(job, verdict="unsupported", message=reason) if reason else None

    def judge(self, job: Job, outcome: Outcome) -> Result:
        """By signatures alone, so a `known` from here is never confirmed. Runs nothing."""
        if self.target.fixed:
            tree, issues = self._waivers.fixed_tree(), self._waivers.unfixed_for(job)
        else:
            tree, issues = self._own, self.liveness.possible
        return self._ruled(Ruling(job, outcome, tree, explaining(job, outcome, issues)))

    def replay_command(self, case_file: Path, *, fixed: bool = False) -> str:
        options = msgspec.to_builtins(self._resolved_target)
        return replay_command(case_file, options, fixed=fixed)

    def describe_run(
        self, command: list[str], search: Search, unsupported: dict[str, list[str]] | None = None
    ) -> Run:
        target = self.target
        guards = " (guards kept)" if target.keep_guards else ""
        return Run(
            command=shlex.join(command),
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            seed=search.seed,
            patches=[
                *[f"revert {target.revert}{guards}"] * bool(target.revert),
                *target.patches,
                *["the proposed fixes"] * target.fixed,
            ],
            device=self.lane.device_name,
            kernels=self.lane.kernels,
            architecture=self.lane.architecture.value,
            versions=package_versions() | ({"sglang": self.sglang.version} if self.sglang else {}),
            options=msgspec.to_builtins({"target": self._resolved_target, "search": search}),
            unsupported=unsupported or {},
            unfinished=True,
            commit=self.sglang.commit if self.sglang else "",
        )

    @property
    def _resolved_target(self) -> Target:
        """Free of the environment, and of branch names that move."""
        revert = self.target.revert or "0"
        return msgspec.structs.replace(self.target, revert_pr=revert, base=self._base_commit)

    def _read_ledgers(self, root: Path | None) -> list[KnownIssue]:
        own = own_files(root, LEDGER_NAME) if root else []
        paths = {path.resolve(): path for path in (*own, *map(Path, self.target.ledgers))}
        issues = list(load_known_issues(paths.values()))
        self.notices += [f"using the checkout's ledger, {path}" for path in own]
        self.notices += _misspelt_backends(issues, root) if paths else []
        for issue in issues:
            if issue.fix:
                load_patches(Path(issue.fix))  # A bad file is refused before any case runs.
        return issues

    def _base(self) -> Tree | None:
        """The code before the change under test, if there is one."""
        root = self._own.root
        if root and self._base_commit:
            return Tree("base", export_base(root, self._base_commit), {})
        return Tree("base", root, {}) if self.sources else None

    def _tree(self) -> Tree:
        if not self.target.fixed:
            return self._own
        if self._fixed_aside:
            return self._waivers.fixed_tree()
        self._waivers.settle(self._pools)
        return dataclasses.replace(self._waivers.fixed_tree(), role="own")

    def _ruled(self, ruling: Ruling) -> Result:
        fields = {name: getattr(ruling.outcome, name) for name in _STORED}
        if ruling.issue:
            fields["known_issue"] = ruling.issue.id
            fields |= {} if self.target.no_known else {"verdict": "known"}
        fixed = ruling.tree.role == "fixed" and not ruling.proof
        return self._result(ruling.job, **fields, confirmed=bool(ruling.proof), fixed=fixed)

    def _usable(self, asked_for: tuple[str, ...]) -> tuple[str, ...]:
        for name in asked_for:
            require_known(name, lambda: find_sglang(self.target.sglang).root)
        usable = []
        for backend in map(find_backend, asked_for or DEFAULT_BACKENDS):
            missing = ", ".join(missing_modules(backend.needs)) if self.lane.real else ""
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
