"""Proves that a failure is a known issue, by running its case with the proposed fixes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from specdiff.cases.known import KnownIssue
from specdiff.harness.backends.record import SGLANG_DRIVER
from specdiff.harness.backends.registry import find_backend
from specdiff.harness.environment.patching.fixes import FixedTree, apply_fixes
from specdiff.harness.lane import Lane
from specdiff.harness.search.waivers.liveness import Liveness
from specdiff.harness.search.waivers.probes import probe
from specdiff.harness.workers.messages import Job, Outcome
from specdiff.harness.workers.trees import Pools, Tree
from specdiff.reference.modes import SINGLE_FORWARD_MODES


@dataclass(frozen=True)
class Ruling:
    job: Job
    outcome: Outcome
    tree: Tree  # on which the case was judged last
    issue: KnownIssue | None = None
    proof: Outcome | None = None  # its pass with the fixes applied


class Waivers:
    def __init__(
        self, liveness: Liveness, lane: Lane, own: Tree, base: Callable[[], Tree | None]
    ) -> None:
        self.liveness, self._lane, self._own, self.base = liveness, lane, own, base
        self._fixed: dict[tuple[str, ...], FixedTree] = {}
        self._fails_on_base: set[Job] = set()

    def settle(self, pools: Pools, issues: Iterable[KnownIssue] | None = None) -> None:
        """Finds out which of these are live; by default, of all that concern the backends."""
        wanted = self.liveness.relevant if issues is None else issues
        self.liveness.settle(wanted, pools, self._own, self.base)

    def fixes(self, issues: Iterable[KnownIssue] | None = None) -> FixedTree:
        """The tree with the fixes of these issues; by default, of those found to be live."""
        chosen, lane = list(self.liveness.live if issues is None else issues), self._lane
        # A fix may need that of another backend's issue, which nobody has asked about.
        needed = {name for issue in chosen for name in issue.fix_needs}
        elsewhere = (i for i in self.liveness.possible if i not in self.liveness.relevant)
        chosen += [issue for issue in elsewhere if issue.id in needed and issue not in chosen]
        if (key := tuple(issue.id for issue in chosen)) not in self._fixed:
            usable = [i for i in chosen if i.fix_works_on in ("", lane.kernels, lane.architecture)]
            fixed = apply_fixes(usable, self._own.root, self._own.sources)
            left_out = (issue for issue in chosen if issue not in usable)
            unusable = {i.id: f"its fix works only on: {i.fix_works_on}" for i in left_out}
            self._fixed[key] = FixedTree(fixed.sources, fixed.unfixed | unusable)
        return self._fixed[key]

    def fixed_tree(self, issues: Iterable[KnownIssue] | None = None) -> Tree:
        return Tree("fixed", self._own.root, self.fixes(issues).sources)

    def unfixed_for(self, job: Job) -> list[KnownIssue]:
        """The live issues with no fix for this job. Built-in fixes help only SGLang's backends."""
        outside = find_backend(job.backend).driver != SGLANG_DRIVER
        unusable = self.fixes().unfixed
        return [i for i in self.liveness.live if i.id in unusable or (outside and not i.fix)]

    @property
    def of_single_passes(self) -> list[KnownIssue]:
        """The issues whose case is one pass, which is much quicker to try than a history."""
        return [i for i in self.liveness.relevant if i.case.mode in SINGLE_FORWARD_MODES]

    def review_quickly(self, failures: dict[Job, Outcome], pools: Pools) -> Iterator[Ruling]:
        """Rules on the failures that can be settled without running the ledger's own cases.

        On a GPU those cases have kernels of their own to compile.
        """
        if self.base():
            yield from self._new_in_the_change(failures, self.liveness.relevant, pools)
        elif self.liveness.is_as_listed:
            yield from self._evidently_known(failures, pools)

    def _new_in_the_change(
        self, failures: dict[Job, Outcome], issues: list[KnownIssue], pools: Pools
    ) -> Iterator[Ruling]:
        """The failures whose case passes on the base. No fix may waive these."""
        intermittent = [issue for issue in issues if issue.intermittent and self._lane.real]
        steady = {
            job: Job(job.backend, job.case)
            for job, outcome in failures.items()
            if not explaining(job, outcome, intermittent) and job not in self._fails_on_base
        }
        if steady and (base := self.base()):
            before = self._on_base([*steady.values()], base, pools)
            for job, plain in steady.items():
                if before[plain].verdict == "pass":
                    yield Ruling(job, failures[job], self._own)
                else:
                    self._fails_on_base.add(job)

    def _evidently_known(self, failures: dict[Job, Outcome], pools: Pools) -> Iterator[Ruling]:
        """The failures that have an issue's signature and pass with the fixes."""
        likely = self._likely(failures)
        unfixed, tree = self.fixes(likely).unfixed, self.fixed_tree(likely)
        mended = [issue for issue in likely if issue.id not in unfixed]
        issues = {job: explaining(job, outcome, mended) for job, outcome in failures.items()}
        jobs = [job for job, issue in issues.items() if issue]
        for job, after in pools.on(tree).run(jobs) if jobs else ():
            if after.verdict == "pass":
                yield Ruling(job, failures[job], tree, issues[job], proof=after)

    def _likely(self, failures: Iterable[Job]) -> list[KnownIssue]:
        """The issues of single passes, those in whose region a failure lies, and their needs."""
        relevant = self.liveness.relevant
        around = [issue for job in failures for issue in covering(job, relevant)]
        ids = {name for issue in around for name in (issue.id, *issue.fix_needs)}
        return [i for i in relevant if i.case.mode in SINGLE_FORWARD_MODES or i.id in ids]

    def review(self, failures: dict[Job, Outcome], pools: Pools) -> Iterator[Ruling]:
        """Rules on every failure, after finding out which issues are live."""
        self.settle(pools, self._likely(failures))
        waiting = dict(failures)
        for job in failures:
            if not covering(job, self.liveness.live):
                yield Ruling(job, waiting.pop(job), self._own)
        for ruling in self._new_in_the_change(dict(waiting), self.liveness.live, pools):
            del waiting[ruling.job]
            yield ruling
        for job in list(waiting):
            unfixed = self.unfixed_for(job)
            if all(issue in unfixed for issue in covering(job, self.liveness.live)):
                outcome = waiting.pop(job)
                yield Ruling(job, outcome, self._own, explaining(job, outcome, unfixed))
        if waiting:
            for job, after in pools.on(self.fixed_tree()).run(list(waiting)):
                yield self._after_fixes(job, waiting[job], after)

    def _on_base(self, jobs: list[Job], base: Tree, pools: Pools) -> dict[Job, Outcome]:
        """Runs jobs on the base. The ledger's own cases come from the cache."""
        probed = {issue.case for issue in self.liveness.relevant}
        outcomes = probe([job for job in jobs if job.case in probed], base, pools, self._lane)
        others = [job for job in jobs if job not in outcomes]
        return outcomes | dict(pools.on(base).run(others) if others else ())

    def _after_fixes(self, job: Job, before: Outcome, after: Outcome) -> Ruling:
        live, unfixed = self.liveness.live, self.unfixed_for(job)
        if after.failed:
            return Ruling(job, after, self.fixed_tree(), explaining(job, after, unfixed))
        if after.verdict != "pass":
            return Ruling(job, before, self._own, explaining(job, before, live))
        fixed = [issue for issue in covering(job, live) if issue not in unfixed]
        issue = explaining(job, before, [*fixed, *live]) or fixed[0]
        return Ruling(job, before, self.fixed_tree(), issue, proof=after)


def covering(job: Job, issues: Iterable[KnownIssue]) -> list[KnownIssue]:
    """The issues in whose region the job lies."""
    involved = find_backend(job.backend).involved_in(job.case)
    return [i for i in issues if any(i.covers(part.name, job.case) for part in involved)]


def explaining(job: Job, outcome: Outcome, issues: Iterable[KnownIssue]) -> KnownIssue | None:
    """The first issue that has a signature of this failure."""
    involved = find_backend(job.backend).involved_in(job.case)
    failure = (job.case, outcome.oracle or "", outcome.message)
    found = (i for i in issues if any(i.explains(part.name, *failure) for part in involved))
    return next(found, None) if outcome.failed else None
