"""Checks the drafts that grow a tree level by level."""

from collections import Counter

from specdiff.harness.faults import Violation
from specdiff.harness.oracles.history.drafts.base import DRAFT, TARGET, DraftOracle, Verify, compare
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.trace.suspect import Suspect
from specdiff.reference.drafts.eagle import EagleDraft, FrozenDraft, StandaloneDraft
from specdiff.reference.generation import Keys
from specdiff.reference.rows import Row

# Scores this close may rank either way in float32.
NEAR_TIE = 1e-4


class EagleOracle(DraftOracle):
    prefilled_drafts = 1
    _reference = EagleDraft

    def __init__(self, script: Script, counts: Counter[str]) -> None:
        super().__init__(script, counts)
        self._drafts = list(map(self._reference, script.generations))

    def _calls(self, width: int) -> list[tuple[int, int]]:
        levels = [(DRAFT, self._case.topk)] * (self._steps(width) - 1)
        return [*levels, (TARGET, width), (DRAFT, width)]

    def _steps(self, width: int) -> int:
        return width - 1 if self._case.adaptive else self._case.steps

    def _draft_keys(self, request: int, model: int, length: int) -> Keys:
        return self._drafts[request].keys(length)

    def _check_prefill(self, request: int, span: range, drafts: list[list[Row]]) -> None:
        right = self._drafts[request].rows(span.stop)[span.start :]
        compare(request, "draft prefill", drafts[0], right)

    def _check_step(self, step: Verify) -> None:
        *levels, verified, extended = step.calls
        self._check_tree(step, levels, verified)
        right = self._drafts[step.request].rows(step.length + len(step.emitted))[step.length :]
        compare(step.request, "draft extend", extended[: len(right)], right)

    def _check_tree(self, step: Verify, levels: list[list[Row]], verified: list[Row]) -> None:
        draft, width = self._drafts[step.request], len(verified)
        tree, right_levels = draft.step(step.length, self._case.topk, self._steps(width), width)
        if tree.margin < NEAR_TIE:
            self._counts["near ties"] += 1
            self._check_accepted(step, verified)
            return
        for number, (rows, right) in enumerate(zip(levels, right_levels, strict=True)):
            wrong = [branch for branch, row in enumerate(rows) if row not in right]
            same_inputs = sorted(row[:-1] for row in rows) == sorted(row[:-1] for row in right)
            stale = (
                rows[b].seen == draft.seen_after(step.length, [r[b] for r in levels[: number + 1]])
                for b in wrong
            )
            if wrong and same_inputs and all(stale):
                self.deferred = self.deferred or _stale_branch(step.request, number, wrong[0], rows)
                self._check_accepted(step, verified)
                return  # Its tree has then grown from other scores.
            compare(step.request, f"draft step {number}", sorted(rows), sorted(right))
        self._check_verify(step, verified, tree)


class StandaloneOracle(EagleOracle):
    _reference = StandaloneDraft


class FrozenOracle(EagleOracle):
    """The draft runs only in a step. Its first call gives each branch the root."""

    prefilled_drafts = 0
    _reference = FrozenDraft

    def _calls(self, width: int) -> list[tuple[int, int]]:
        return [*[(DRAFT, self._case.topk)] * self._case.steps, (TARGET, width)]

    def _check_prefill(self, request: int, span: range, drafts: list[list[Row]]) -> None:
        pass

    def _check_step(self, step: Verify) -> None:
        seeds, *levels, verified = step.calls
        root = self._drafts[step.request].root(step.length)
        compare(step.request, "first draft", seeds, [root] * self._case.topk)
        self._check_tree(step, levels, verified)


def _stale_branch(request: int, step: int, branch: int, rows: list[Row]) -> Violation:
    return Violation(
        "draft",
        "branch keeps its keys",
        f"request {request}'s draft step {step} gave branch {branch} a parent from another branch,"
        " but it attended to its own earlier tokens",
        suspect=Suspect("batch", row=rows[branch]),
    )
