"""Proves that a failure is a known issue, by running its case with the proposed fixes."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from specdiff.cases.known import KnownIssue
from specdiff.harness.backends.record import SGLANG_DRIVER
from specdiff.harness.backends.registry import find_backend
from specdiff.harness.environment.patching.fixes import FixedTree, apply_fixes
from specdiff.harness.lane import Lane
from specdiff.harness.search.waivers.baseline import Baseline, fail_alike
from specdiff.harness.search.waivers.liveness import Liveness
from specdiff.harness.workers.messages import Job, Outcome, with_note
from specdiff.harness.workers.trees import Pools, Tree
from specdiff.reference.modes import SINGLE_FORWARD_MODES, Mode

CURED = "the proposed fixes cure it, but no known issue has its cause"
DIFFERS = "it has the cause of {}, but the case fails in another way on the base"


@dataclass(frozen=True)
class Ruling:
    job: Job
    outcome: Outcome
    tree: Tree  # on which the case was judged last
    issue: KnownIssue | None = None
    proof: Outcome | None = None  # its pass with the fixes applied
    on_base: bool = False  # whether the base was asked, and fails in the same way


class Waivers:
    def __init__(
        self,
        liveness: Liveness,
        lane: Lane,
        own: Tree,
        base: Callable[[], Tree | None],
        renamed: Mapping[str, str | None],
    ) -> None:
        self.liveness, self._lane, self._own, self.base = liveness, lane, own, base
        self._renamed = renamed
        self._fixed: dict[tuple[str, ...], FixedTree] = {}

    @cached_property
    def _baseline(self) -> Baseline | None:
        tree = self.base()
        return Baseline(tree, self._lane, self.liveness.relevant) if tree else None

    def settle(self, pools: Pools, issues: Iterable[KnownIssue] | None = None) -> None:
        """Finds out which of these are live; by default, of all that concern the backends."""
        wanted = self.liveness.relevant if issues is None else issues
        self.liveness.settle(wanted, pools, self._own, self.base)

    def fixes(self, issues: Iterable[KnownIssue] | None = None) -> FixedTree:
        """The tree with the fixes of these issues; by default, of those taken to be live."""
        chosen, lane = list(self.liveness.to_fix if issues is None else issues), self._lane
        # A fix may need that of another backend's issue, which nobody has asked about.
        needed = {name for issue in chosen for name in issue.fix_needs}
        elsewhere = (i for i in self.liveness.possible if i not in self.liveness.relevant)
        chosen += [issue for issue in elsewhere if issue.id in needed and issue not in chosen]
        if (key := tuple(issue.id for issue in chosen)) not in self._fixed:
            usable = [i for i in chosen if i.fix_works_on in ("", lane.kernels, lane.architecture)]
            fixed = apply_fixes(usable, self._own.root, self._own.sources, self._renamed)
            left_out = (issue for issue in chosen if issue not in usable)
            unusable = {i.id: f"its fix works only on: {i.fix_works_on}" for i in left_out}
            self._fixed[key] = FixedTree(fixed.sources, fixed.unfixed | unusable)
        return self._fixed[key]

    def fixed_tree(self, issues: Iterable[KnownIssue] | None = None) -> Tree:
        return Tree("fixed", self._own.root, self.fixes(issues).sources)

    def _applied(self) -> list[KnownIssue]:
        """The issues whose fixes the fixed tree has."""
        unfixed = self.fixes().unfixed
        return [issue for issue in self.liveness.to_fix if issue.id not in unfixed]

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
        if self._baseline:
            steady = self._steady(failures, self.liveness.relevant)
            for job, before in self._baseline.outcomes(steady, pools).items():
                if before.passed_the_oracles:  # No fix may waive what the change has caused.
                    yield Ruling(job, failures[job], self._own)
        elif self.liveness.is_as_listed:
            yield from self._evidently_known(failures, pools)

    def _steady(self, failures: dict[Job, Outcome], issues: list[KnownIssue]) -> list[Job]:
        """The failures that a second run would show again."""
        intermittent = [issue for issue in issues if issue.intermittent and self._lane.real]
        return [job for job in failures if not explaining(job, failures[job], intermittent)]

    def _evidently_known(self, failures: dict[Job, Outcome], pools: Pools) -> Iterator[Ruling]:
        """The failures that have an issue's signature and pass with the fixes."""
        unfixed, tree = self.fixes().unfixed, self.fixed_tree()
        mended = [issue for issue in self.liveness.relevant if issue.id not in unfixed]
        issues = {job: explaining(job, outcome, mended) for job, outcome in failures.items()}
        jobs = [job for job, issue in issues.items() if issue]
        for job, after in pools.on(tree).run(jobs) if jobs else ():
            if after.passed_the_oracles:
                yield Ruling(job, failures[job], tree, issues[job], proof=after)

    def _likely(self, failures: Collection[Job]) -> list[KnownIssue]:
        """The issues of single passes, those in whose region a failure lies, and their needs."""
        relevant = self.liveness.relevant
        around = [issue for job in failures for issue in covering(job, relevant)]
        ids = {name for issue in around for name in (issue.id, *issue.fix_needs)}
        # A real model may be on any of several backends, and each one's cases compile kernels.
        passes = any(not job.case.has_real_models for job in failures)
        passes &= not self.liveness.is_as_listed  # The fixed tree has their fixes anyway.
        quick = {i.id for i in relevant if passes and i.case.mode in SINGLE_FORWARD_MODES}
        return [i for i in relevant if i.id in ids | quick]

    def review(self, failures: dict[Job, Outcome], pools: Pools) -> Iterator[Ruling]:
        """Rules on every failure, after finding out which issues are live."""
        self.settle(pools, self._likely(failures))
        live = self.liveness.live
        steady = {job: failures[job] for job in self._steady(failures, live)}
        # A change that fixes one bug may uncover another in the same case.
        mended = self.liveness.fixed_by_change
        new = self._not_on_base(steady, pools, [], mended)
        mendable = [
            job
            for job, outcome in failures.items()
            if outcome.failed and any(i not in self.unfixed_for(job) for i in covering(job, live))
        ]
        after = dict(pools.on(self.fixed_tree()).run(mendable)) if mendable else {}
        second = {job: after[job] for job in after if after[job].failed and job not in new}
        fixed = self._applied()
        cured = [job for job in new if job in after and after[job].passed_the_oracles]
        new -= self._mended_by_the_change(cured, pools, [*mended, *fixed])
        new_second = self._not_on_base(second, pools, fixed, [*mended, *fixed])
        for job, before in failures.items():
            ruling = self._rule(job, before, after.get(job), is_new=job in new | new_second)
            on_base = bool(self._baseline) and job not in new | new_second
            yield replace(ruling, on_base=on_base)

    def _mended_by_the_change(
        self, cured: list[Job], pools: Pools, fixed: list[KnownIssue]
    ) -> set[Job]:
        """Those that the fixes do not cure on the base, where an unlisted bug hid the known one."""
        if not (self._baseline and cured):
            return set()
        unfixed = apply_fixes(fixed, self._baseline.tree.root, {}).unfixed
        jobs = [job for job in cured if not any(i.id in unfixed for i in covering(job, fixed))]
        before = self._baseline.outcomes(jobs, pools, fixed)
        return {job for job, outcome in before.items() if outcome.failed}

    def compare_with_base(self, failures: dict[Job, Outcome], pools: Pools, tree: Tree) -> set[Job]:
        """The failures on this tree that the base has too, with the same fixes applied."""
        fixed = [] if tree is self._own else self._applied()
        return set(failures) - self._not_on_base(failures, pools, fixed)

    def _not_on_base(
        self, failures: dict[Job, Outcome], pools: Pools, *fixed: list[KnownIssue]
    ) -> set[Job]:
        """The failures that the base lacks, whichever of these lists of issues is fixed in it."""
        if not self._baseline:
            return set()
        left = list(failures)
        for issues in fixed:
            before = self._baseline.outcomes(left, pools, issues)
            left = [job for job in left if not self._alike(job, failures[job], before[job])]
        return set(left)

    def _alike(self, job: Job, own: Outcome, before: Outcome) -> bool:
        if fail_alike(job, own, before, self._lane):
            return True
        # On a GPU, one stray access is now a wrong answer and now a crash.
        issue = explaining(job, own, self.liveness.live) if self._lane.real else None
        return bool(issue and explaining(job, before, [issue]))

    def _rule(self, job: Job, before: Outcome, after: Outcome | None, *, is_new: bool) -> Ruling:
        """`after` is its outcome with the fixes, if one of them concerns it."""
        live, unfixed = self.liveness.live, self.unfixed_for(job)
        fixed = [issue for issue in live if issue not in unfixed]
        issue = explaining(job, before, fixed) or explaining(job, before, unfixed)
        if after and after.failed:
            remaining = explaining(job, after, unfixed)
            if not remaining or (issue and not is_new):
                return Ruling(job, after, self.fixed_tree(), remaining)
        if issue and is_new:
            return Ruling(job, with_note(before, DIFFERS.format(issue.id)), self._own)
        if not (after and after.passed_the_oracles):
            return Ruling(job, before, self._own, issue)
        if not issue:
            return Ruling(job, with_note(before, CURED), self._own)
        return Ruling(job, before, self.fixed_tree(), issue, proof=after)


def covering(job: Job, issues: Iterable[KnownIssue]) -> list[KnownIssue]:
    """The issues in whose region the job lies."""
    involved = find_backend(job.backend).involved_in(job.case)
    return [i for i in issues if any(i.covers(part.name, job.case) for part in involved)]


def explaining(job: Job, outcome: Outcome, issues: Iterable[KnownIssue]) -> KnownIssue | None:
    """The issue that has a signature of this failure: the first, unless a later one is narrower."""
    involved = find_backend(job.backend).involved_in(job.case)
    failure = (job.case, outcome.oracle or "", outcome.message, outcome.cause)
    found = [
        (issue, signature)
        for issue in (issues if outcome.failed else ())
        for part in involved
        for signature in issue.explains(part.name, *failure)
    ]
    narrow = [i for i, s in found if s.cause and s.message and s.oracle == outcome.oracle]
    # A real model's wrong logits may be any of several issues', and one of real classes names them.
    narrow += [i for i, s in found if Mode.MODEL in i.modes]
    return next(iter(narrow or [issue for issue, _ in found]), None)
