"""Runs cases on the code under test and returns results, for the command line and pytest."""

import copy
import dataclasses
import functools
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from specdiff.cases.case import Case
from specdiff.cases.errors import UsageError
from specdiff.cases.families import problem
from specdiff.cases.features import features
from specdiff.cases.known import KnownIssue
from specdiff.cases.models.records import DEFAULT
from specdiff.cases.patches import load_patches
from specdiff.ci.changes import changed_paths, fork_point
from specdiff.harness.backends.fitting import fitted
from specdiff.harness.backends.record import SGLANG_DRIVER, Backend
from specdiff.harness.backends.registry import DEFAULT_BACKENDS, find_backend
from specdiff.harness.environment.adapter_file import load_adapter_file
from specdiff.harness.environment.checkouts import export_base, has_rust_sources
from specdiff.harness.environment.kernel_cache import KernelCache, cache_key, digest_of
from specdiff.harness.environment.machine import (
    choose_lane,
    compiling_workers,
    cute_target,
    sanitizer_command,
)
from specdiff.harness.environment.mismatches import mismatches, substitutes
from specdiff.harness.environment.patching.reverts import revert_patches
from specdiff.harness.environment.patching.sources import patched_sources
from specdiff.harness.environment.releases import is_older, release_of
from specdiff.harness.environment.sglang_source import content_of, find_sglang
from specdiff.harness.faults import REFUSAL
from specdiff.harness.search.compiler import Compiler
from specdiff.harness.search.preparation import (
    describe_run,
    read_ledgers,
    read_new_outputs,
    usable_backends,
)
from specdiff.harness.search.same_outputs import Comparison
from specdiff.harness.search.waivers.hints import FixHints
from specdiff.harness.search.waivers.liveness import Liveness
from specdiff.harness.search.waivers.review import Ruling, Waivers, covering, explaining
from specdiff.harness.search.waivers.rounds import Rounds
from specdiff.harness.workers.messages import MISSING_NAME, QUIT, Job, Outcome, Setup
from specdiff.harness.workers.pool import Pool
from specdiff.harness.workers.trees import Pools, Tree
from specdiff.reports.options import Search, Target, replay_command
from specdiff.reports.records import Result, Run, name_sglang

MOST_KEPT = 100
_STORED = frozenset(Outcome.__struct_fields__).intersection(Result.__struct_fields__)


class Trial(NamedTuple):
    result: Result
    outcome: Outcome  # of the run that decided the result
    sources: dict[str, str]  # the patched texts of that run


class Engine:
    """Checks every option when built. Workers start with the first case; close() ends them."""

    def __init__(
        self, target: Target, backends: Iterable[str] = (), workers: int = 1, shared_by: str = ""
    ) -> None:
        """Engines of any process that give the same `shared_by` share one import of SGLang."""
        self.target, self.workers, backends = target, workers, tuple(backends)
        self.lane, why_emulated = choose_lane(target.device, target.gpu_class)
        self.notices = [f"emulating, because {why_emulated}"] if why_emulated else []
        self.backends = usable_backends(backends, target, self.lane, self.notices)
        wanted = backends or DEFAULT_BACKENDS
        self.not_installed = [name for name in wanted if name not in self.backends]
        if target.keep_guards and not target.revert:
            raise UsageError("--keep-guards has no revert to apply to; add --revert-pr N")
        patches = [patch for path in target.patches for patch in load_patches(Path(path))]

        uses_sglang = any(find_backend(name).driver == SGLANG_DRIVER for name in self.backends)
        self.sglang = find_sglang(target.sglang) if uses_sglang else None
        root = self.sglang.root if self.sglang else None
        self.ledger = read_ledgers(target, root, self.notices)
        new_outputs = read_new_outputs(target, root, self.notices)
        if adapter_file := load_adapter_file(target.adapter, root) if root else None:
            self.notices.append(f"using the adapter file {adapter_file.path}")
        self.renamed = adapter_file.renamed if adapter_file else {}
        if root and is_older(root):
            self.notices.append(release_of(root).limits)
        if root and self.lane.real:
            self.notices += [*map(str, mismatches(root)), *substitutes(root)]
        if root and has_rust_sources(root):
            self.notices.append("histories use the radix tree in Python; rust/ is not built")
        if target.revert:
            bug, reverting = revert_patches(
                target.revert, self.sglang, target.keep_guards, self.renamed
            )
            self.notices.append(f"the bug that comes back: {bug}")
            patches = reverting + patches
        launcher = sanitizer_command(self.lane) if target.sanitize else ()
        self.sources = patched_sources(patches, root)
        self.cache = KernelCache(cache_key(self.lane, self.sglang)) if self.lane.real else None
        self._setup = Setup(
            self.lane,
            self.backends,
            str(root) if root else None,
            launcher=launcher,
            reuse=not target.no_reuse,
            kernel_cache=str(self.cache.folder) if self.cache else "",
            cute_target=cute_target() if self.lane.real else "",
            adapter_file=adapter_file,
        )
        self._pools = Pools(self._setup, workers, target.timeout, self.cache, shared_by)
        self.own = Tree("own", root, self.sources)
        base = fork_point(root, target.base) if root and target.base else None
        # Free of the environment, and of branch names that move.
        self._resolved = msgspec.structs.replace(target, revert_pr=target.revert or "0", base=base)
        self._base_commit = base or (self.sglang.edited_commit if self.sglang else None)
        if target.only_new and not (self.has_base or target.base):
            raise UsageError("--only-new has no base to compare with; add --base COMMIT")
        parts = {name for backend in self.backends for name in find_backend(backend).part_names}
        self.liveness = Liveness(
            self.ledger, self.sglang, self.lane, parts, self.refuse, has_named_base=bool(base)
        )
        self._waivers = Waivers(
            self.liveness, self.lane, self.own, functools.cache(self.base), self.renamed
        )
        self._comparison = Comparison(self.own, self._waivers, new_outputs)
        changed = changed_paths(root, base) if root and base else []
        self.hints = FixHints([*self.sources, *changed])
        self._borrows = self._fixed_aside = False
        self._reviewing = 0
        self.seconds_compiling = 0.0  # inside cases, for each worker
        self.on_console = False  # whether each case prints its output, and may stop in a debugger
        self.first_outcomes: dict[Job, Outcome] = {}  # of failures, which may not come again

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if twin := vars(self).pop("emulated", None):
            twin.close()
        if not self._borrows:
            self._pools.close()

    @property
    def known_issues(self) -> list[KnownIssue]:
        """The issues that this tree has on these backends. Finding out may run their cases."""
        self._waivers.settle(self._pools)
        return self.liveness.live

    @property
    def unfixed(self) -> dict[str, str]:
        """Why a fix cannot be applied, for each issue found to be live so far that has none."""
        live = {issue.id for issue in self.liveness.live}
        return {name: why for name, why in self._waivers.fixes().unfixed.items() if name in live}

    def fixed_by_change(self, modes: Collection[str]) -> list[KnownIssue]:
        """The issues of these modes that the base has and this tree has not.

        It tries those whose proposed fix lies in a changed file, or in whose region a case passed.
        """
        if self.target.patches or self.target.base:
            issues = [i for i in self.liveness.relevant if any(m in modes for m in i.modes)]
            likely = [i for i in issues if self.hints.suggest_a_fix_of(i)]
            self._waivers.settle(self._pools, self.liveness.passing(likely, self._pools, self.own))
        return self.liveness.fixed_by_change

    @property
    def step(self) -> str:
        """What it is doing besides running the cases that it was given, if anything."""
        if trying := self.liveness.trying:
            return f"finding out which of {trying} known issues are live"
        return f"reviewing {held} failures that may be known" if (held := self._reviewing) else ""

    @property
    def subject(self) -> str:
        """The code under test, in words."""
        if not self.sglang:
            return ", ".join(self.backends)
        return name_sglang(self.sglang.version, self.sglang.commit)

    @property
    def described(self) -> str:
        """The code under test, with what has been applied to it."""
        target = self.target
        revert = f", {target.revert} reverted" if target.revert else ""
        patches = "".join(f", patched with {path}" for path in target.patches)
        return (
            self.subject + revert + patches + (", with the proposed fixes" if target.fixed else "")
        )

    def start(self, replaced: dict[str, str] | None = None) -> Pool:
        """Starts the workers. `replaced` holds other texts for some files, until the next call."""
        tree = self._tree()
        return self._pools.on(dataclasses.replace(tree, sources=tree.sources | (replaced or {})))

    def pool_on(self, tree: Tree) -> Pool:
        """Workers that run another version of the code, until the next call."""
        return self._pools.on(tree)

    def new_pools(self) -> Pools:
        """Workers that import their tree afresh. The caller closes them."""
        return Pools(self._setup, 1, self.target.timeout, None, "")

    def clock(self) -> float:
        """Seconds, without those spent on compiling and on finding out which issues are live."""
        return time.monotonic() - self.liveness.seconds - self.seconds_compiling

    def start_proving(self) -> None:
        """On a GPU, starts the workers that a review needs, so that they load beside the rest."""
        likely = self._waivers.of_single_passes
        if self.lane.real and likely and self._waives:
            self._pools.on(self._waivers.fixed_tree(None if self.liveness.is_as_listed else likely))
            if base := self._waivers.base():
                self._pools.on(base)

    def start_the_base(self) -> None:
        """Where it needs a server of its own, that loads beside this tree's."""
        if (base := self._waivers.base()) and base.root != self.own.root:
            self._pools.on(base)

    def compiler(self) -> Compiler | None:
        """On a GPU, a compiler beside this engine's workers. The caller closes it."""
        if not self.cache:
            return None
        size = compiling_workers()
        return Compiler(self._pools.beside(self._tree(), size), size, self.cache)

    @functools.cached_property
    def emulated(self) -> "Engine":
        """The same code on the CPU, where a crash costs nothing and no kernel is compiled."""
        changes = {"device": "cpu", "gpu_class": self.lane.architecture, "sanitize": False}
        target = msgspec.structs.replace(self.target, **changes)
        return Engine(target, self.backends, min(self.workers, 4))

    def variant(self, backends: Iterable[str] = (), **changes: object) -> "Engine":
        """An engine with other options. It borrows this one's warm workers if they can serve it."""
        target = msgspec.structs.replace(self.target, **changes)
        other = Engine(target, tuple(backends) or self.backends, self.workers)
        other.on_console = self.on_console
        if self._pools.can_serve(other._setup, target.timeout):
            other._pools, other._borrows = self._pools, True
        return other

    def with_fixes(self) -> "Engine":
        """A copy of this engine that runs with the proposed fixes applied."""
        other = self._copy(fixed=True)
        other._fixed_aside = self._fixed_aside or not self.target.fixed
        return other

    def with_old_failures(self) -> "Engine":
        """A copy of this engine for which a failure that the base has too is a failure."""
        return self._copy(only_new=False)

    def quiet(self) -> "Engine":
        """A copy of this engine whose cases print nothing; itself if they do not."""
        return self._copy() if self.on_console else self

    def _copy(self, **changes: object) -> "Engine":
        other = copy.copy(self)
        vars(other).pop("emulated", None)
        other.target = msgspec.structs.replace(self.target, **changes)
        other._resolved = msgspec.structs.replace(self._resolved, **changes)
        other._borrows, other.on_console = True, False
        return other

    def check(self, backend: str, case: Case) -> Result:
        """Runs one case."""
        if backend not in self.backends and not (backend == DEFAULT and self.sglang):
            raise UsageError(
                f"this engine runs {', '.join(self.backends)}; build one for {backend}"
            )
        if rule := problem(case):
            raise UsageError(f"this is not a case that a server can reach: {rule}")
        self.liveness.also_on([DEFAULT] if case.has_real_models else ())
        job = Job(backend, case)
        return self.refuse(job) or next(self.run([job]))

    def run(self, jobs: Iterable[Job | None]) -> Iterator[Result]:
        return (trial.result for trial in self.trials(jobs))

    def trials(self, jobs: Iterable[Job | None]) -> Iterator[Trial]:
        """Runs the jobs. A failure that may be known is yielded late, after its review."""
        rounds = Rounds(jobs, has_base=self.has_base and self._waives)
        while not rounds.finished:
            tree = self._tree()
            for job, outcome in self._pools.on(tree).run(
                rounds.next_jobs(), on_console=self.on_console
            ):
                if outcome.cause in (MISSING_NAME, QUIT):
                    raise UsageError(outcome.message)
                self.seconds_compiling += outcome.compiling / self.workers
                result = self.judge(job, outcome)
                if tree is self.own and self.has_base and outcome.passed_the_oracles:
                    self.hints.add_pass(job, self.liveness.relevant)
                if self._needs_review(job, outcome) or self._needs_comparing(job, outcome):
                    rounds.hold(job, outcome, explained=bool(result.known_issue))
                else:
                    yield self._kept(Trial(result, outcome, tree.sources))
            self._reviewing = len(rounds.due())
            for ruling in self._rulings(rounds, tree):
                outcome = ruling.proof or ruling.outcome
                trial = self._kept(Trial(self._ruled(ruling), outcome, ruling.tree.sources))
                yield from [trial] * rounds.release(ruling.job)
            self._reviewing = 0

    def _kept(self, trial: Trial) -> Trial:
        if (
            trial.outcome.failed
            and trial.result.verdict != "known"
            and len(self.first_outcomes) < MOST_KEPT
        ):
            self.first_outcomes.setdefault(
                Job(trial.result.backend, trial.result.case), trial.outcome
            )
        return trial

    def _needs_review(self, job: Job, outcome: Outcome) -> bool:
        if not (outcome.failed or outcome.verdict == "error"):
            return False
        self.liveness.also_on([DEFAULT] if job.case.has_real_models else ())
        if self.has_base and (self.target.only_new or outcome.oracle == REFUSAL):
            return True
        return self._waives and outcome.failed and bool(covering(job, self.liveness.relevant))

    def _needs_comparing(self, job: Job, outcome: Outcome) -> bool:
        has_base = self.has_base and not self.target.fixed
        return has_base and outcome.passed_the_oracles and self._comparison.may_fail(job)

    def by_outputs(self, jobs: Iterable[Job]) -> Iterator[Result]:
        """Plays no history, and only compares each job's models with the base's."""
        for job in jobs:
            [ruling] = self._comparison.rulings({job: Outcome("pass")}, self._pools)
            yield self._ruled(ruling)

    @property
    def _waives(self) -> bool:
        return not (self.target.fixed or self.target.no_known)

    @property
    def has_base(self) -> bool:
        return bool(self._base_commit or self.sources)

    def _rulings(self, rounds: Rounds, tree: Tree) -> Iterator[Ruling]:
        waivers, new = self._waivers, rounds.take_new()
        passes = {job: new.pop(job) for job in list(new) if new[job].passed_the_oracles}
        yield from self._comparison.rulings(passes, self._pools)
        if self._waives:
            yield from waivers.review_quickly(new, self._pools) if new else ()
            yield from waivers.review(due, self._pools) if (due := rounds.due()) else ()
        elif due := rounds.due():
            shared = waivers.compare_with_base(due, self._pools, tree)
            for job, outcome in due.items():
                yield dataclasses.replace(self._by_signature(job, outcome), on_base=job in shared)

    def backend(self, name: str) -> Backend:
        return fitted(find_backend(name), self.sglang)

    def refuse(self, job: Job) -> Result | None:
        reason = self.backend(job.backend).refusal(job.case, self.lane.architecture)
        return self._result(job, verdict="unsupported", message=reason) if reason else None

    def judge(self, job: Job, outcome: Outcome) -> Result:
        """Makes a result by the issues' signatures alone, so a `known` is never confirmed."""
        return self._ruled(self._by_signature(job, outcome))

    def _by_signature(self, job: Job, outcome: Outcome) -> Ruling:
        if self.target.fixed:
            tree, issues = self._waivers.fixed_tree(), self._waivers.unfixed_for(job)
        else:
            tree, issues = self.own, self.liveness.possible
        return Ruling(job, outcome, tree, explaining(job, outcome, issues))

    def replay_command(self, case_file: Path, *, fixed: bool = False) -> str:
        return replay_command(case_file, msgspec.to_builtins(self._resolved), fixed=fixed)

    def describe_run(
        self, command: list[str], search: Search, unsupported: dict[str, list[str]] | None = None
    ) -> Run:
        run = describe_run(command, self._resolved, search, self.lane, self.sglang, unsupported)
        return msgspec.structs.replace(run, content=self.content)

    @property
    def content(self) -> str:
        """A digest of SGLang's code and of the patched texts."""
        tree = content_of(self.sglang.root / "sglang") if self.sglang else ""
        return digest_of(tree, sorted(self.sources.values()))

    def base(self) -> Tree | None:
        """The code before the change under test, if there is one."""
        root = self.own.root
        if root and self._base_commit:
            return Tree("base", export_base(root, self._base_commit), {})
        return Tree("base", root, {}) if self.sources else None

    def _tree(self) -> Tree:
        if not self.target.fixed:
            return self.own
        if self._fixed_aside:
            self._waivers.settle(self._pools, self._waivers.of_single_passes)
            return self._waivers.fixed_tree()
        self._waivers.settle(self._pools)
        return dataclasses.replace(self._waivers.fixed_tree(), role="own")

    def _ruled(self, ruling: Ruling) -> Result:
        fields = {name: getattr(ruling.outcome, name) for name in _STORED}
        if ruling.issue:
            fields["known_issue"] = ruling.issue.id
            fields |= {} if self.target.no_known else {"verdict": "known"}
        if ruling.on_base and not ruling.proof:
            behind_a_bug = ruling.issue or (ruling.tree.role == "fixed" and not self.target.fixed)
            if ruling.outcome.oracle == REFUSAL and not behind_a_bug:
                message = f"{ruling.outcome.message}\nthe base does the same"
                return self._result(ruling.job, verdict="unsupported", message=message)
            if self.target.only_new:
                fields["verdict"] = "inherited"
        fixed = ruling.tree.role == "fixed" and not ruling.proof
        return self._result(ruling.job, **fields, confirmed=bool(ruling.proof), fixed=fixed)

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
