"""Finds out which known issues a tree has, by running their cases."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property

from specdiff.cases.known import KnownIssue, load_known_issues
from specdiff.cases.models.records import DEFAULT
from specdiff.harness.environment.patching.fixes import apply_fixes
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE, SGLangSource
from specdiff.harness.lane import Lane
from specdiff.harness.search.waivers.probes import probe
from specdiff.harness.workers.messages import Job, Outcome
from specdiff.harness.workers.trees import Pools, Tree


class Liveness:
    """Tracks the live issues: those whose case fails on the base and is not fixed by the change.

    An unedited tree is its own base. Nothing is run until an answer is needed.
    """

    def __init__(
        self,
        ledger: Sequence[KnownIssue],
        sglang: SGLangSource | None,
        lane: Lane,
        backends: Collection[str],
        refuses: Callable[[Job], object],
        *,
        has_named_base: bool = False,
    ) -> None:
        self._lane, self._backends, self._refuses = lane, backends, refuses
        self._version = sglang.version if sglang else ""
        # A checkout's version is that of some earlier tag, so a later bug may be in it.
        self._in_checkout = bool(sglang and sglang.commit)
        self._sglang = sglang
        self._candidates = [
            issue
            for issue in ledger
            if issue.can_show_on(lane.architecture, lane.kernels)
            and issue.is_in_release(self._version, ignore_since=self._in_checkout)
        ]
        unsure = self._in_checkout or self._version == "unknown"
        if sglang and unsure and not has_named_base and not _predates_most_fixes(ledger, sglang):
            # Such a bug has come back. That its case fails cannot be what waives it.
            self._candidates = [i for i in self._candidates if not _is_mended_in_sglang(i)]
        self._answers: dict[str, bool] = {}
        self.fixed_by_change: list[KnownIssue] = []
        self.seconds = 0.0  # spent on running cases
        self.trying = 0  # how many issues' cases are being run now

    def also_on(self, backends: Iterable[str]) -> None:
        """Makes these backends' issues relevant too."""
        self._backends = {*self._backends, *backends}

    @cached_property
    def is_as_listed(self) -> bool:
        """Whether the ledger can be taken at its word: it is specdiff's own, on a plain release."""
        built_in = load_known_issues()
        own_entries = all(issue in built_in for issue in self._candidates)
        return bool(own_entries and self._sglang and self._sglang.unchanged)

    @property
    def possible(self) -> list[KnownIssue]:
        """The issues that are live, or have not been tried yet."""
        return [issue for issue in self._candidates if self._answers.get(issue.id, True)]

    @property
    def relevant(self) -> list[KnownIssue]:
        """The possible issues that concern the backends under test.

        Those of real classes are slow to try, and count only once such a case is in play.
        """
        own = (i for i in self.possible if DEFAULT in self._backends or not i.case.has_real_models)
        return [i for i in own if any(name in self._backends for name in i.backends)]

    @property
    def live(self) -> list[KnownIssue]:
        return [issue for issue in self._candidates if self._answers.get(issue.id)]

    @property
    def to_fix(self) -> list[KnownIssue]:
        """Those of the fixed tree. A GPU imports that anew whenever they change."""
        return self.possible if self.is_as_listed else self.live

    def settle(
        self, issues: Iterable[KnownIssue], pools: Pools, own: Tree, base: Callable[[], Tree | None]
    ) -> None:
        untried = [issue for issue in issues if issue.id not in self._answers]
        for issue in untried:
            if issue.intermittent and self._lane.real:  # A pass of its case would say nothing.
                self._answers[issue.id] = issue.is_in_release(self._version)
        if not (untried := [issue for issue in untried if issue.id not in self._answers]):
            return
        started, self.trying = time.monotonic(), len(untried)
        before = base()
        shown = self._try(untried, before or own, pools)
        live = [issue for issue in untried if self._is_live(issue, shown[issue.id], before or own)]
        if before:
            after = self._try(live, own, pools)
            self.fixed_by_change += [i for i in live if _now_passes(shown[i.id], after[i.id])]
        self._answers |= {i.id: i in live and i not in self.fixed_by_change for i in untried}
        self.seconds += time.monotonic() - started
        self.trying = 0

    def passing(self, issues: Iterable[KnownIssue], pools: Pools, own: Tree) -> list[KnownIssue]:
        """Those not tried yet whose cases do not fail on this tree. It spares the base a run."""
        untried = [issue for issue in issues if issue.id not in self._answers]
        self.trying = len(untried)
        shown = self._try(untried, own, pools)
        self.trying = 0
        return [issue for issue in untried if not _failures(shown[issue.id])]

    def _try(
        self, issues: Sequence[KnownIssue], tree: Tree, pools: Pools
    ) -> dict[str, dict[Job, Outcome]]:
        """Runs each case on one backend after another, until it fails on one."""
        waiting = {issue.id: self._jobs(issue) for issue in issues}
        shown: dict[str, dict[Job, Outcome]] = {issue.id: {} for issue in issues}
        while turn := {name: jobs.pop(0) for name, jobs in waiting.items() if jobs}:
            outcomes = probe(turn.values(), tree, pools, self._lane)
            for name, job in turn.items():
                shown[name][job] = outcomes[job]
                if outcomes[job].failed:
                    del waiting[name]
        return shown

    def _jobs(self, issue: KnownIssue) -> list[Job]:
        # Emulating workers that load SGLang have every backend; others, those that were named.
        first = issue.backends[:1] if self._version and not self._lane.real else ()
        names = [name for name in issue.backends if name in first or name in self._backends]
        return [job for name in names if not self._refuses(job := Job(name, issue.case))]

    def _is_live(self, issue: KnownIssue, shown: dict[Job, Outcome], tree: Tree) -> bool:
        for job in _failures(shown):
            outcome = shown[job]
            failure = (job.backend, job.case, outcome.oracle or "", outcome.message, outcome.cause)
            explaining = [other for other in self._candidates if other.explains(*failure)]
            if explaining:
                return issue in explaining
            # Another fault may have changed how it fails.
            return issue.id not in apply_fixes([issue], tree.root, tree.sources).unfixed
        first = shown.get(Job(issue.backends[0], issue.case))
        # On another backend the case may never have failed, so a pass there says less.
        passed = any(outcome.verdict == "pass" for outcome in shown.values())
        likely_fixed = bool(issue.fixed_in) and (self._in_checkout or self._version == "unknown")
        if (first and first.verdict == "pass") or (passed and likely_fixed):
            return False
        return issue.is_in_release(self._version)  # Its case could not be judged here.


def _is_mended_in_sglang(issue: KnownIssue) -> bool:
    return not issue.is_in_release(DEFAULT_RELEASE, ignore_since=True)


def _predates_most_fixes(ledger: Sequence[KnownIssue], sglang: SGLangSource) -> bool:
    """Whether the tree still has the lines of most bugs that the default release has lost."""
    mended = [issue for issue in ledger if _is_mended_in_sglang(issue) and issue.fix_variants()]
    return 2 * len(apply_fixes(mended, sglang.root, {}).unfixed) < len(mended)


def _now_passes(before: dict[Job, Outcome], after: dict[Job, Outcome]) -> bool:
    failed = _failures(before)
    passes = all(after[job].verdict == "pass" for job in failed)
    return bool(failed) and passes and not _failures(after)


def _failures(shown: dict[Job, Outcome]) -> list[Job]:
    return [job for job, outcome in shown.items() if outcome.failed]
