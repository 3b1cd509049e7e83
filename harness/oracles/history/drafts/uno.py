"""Checks UNO's two passes of the target: the block that drafts, and the verify."""

from collections import Counter

from specdiff.harness.faults import Violation
from specdiff.harness.oracles.history.drafts.base import TARGET, DraftOracle, Verify, compare
from specdiff.harness.oracles.history.drafts.eagle import NEAR_TIE
from specdiff.harness.oracles.history.script import Script
from specdiff.reference.drafts.uno import UnoDraft
from specdiff.reference.toy_models import VOCAB_SIZE


class UnoOracle(DraftOracle):
    def __init__(self, script: Script, counts: Counter[str]) -> None:
        super().__init__(script, counts)
        self._drafts = list(map(UnoDraft, script.generations))
        self._width = script.case.steps + 1  # A result states the block's, not the tree's.

    def _calls(self, width: int) -> list[tuple[int, int]]:
        return [(TARGET, width), (TARGET, self._case.draft_tokens)]

    def _check_step(self, step: Verify) -> None:
        draft, (block, verified) = self._drafts[step.request], step.calls
        noise = [row.token for row in block[1:]]
        if not all(0 <= token < VOCAB_SIZE for token in noise):
            message = f"request {step.request}'s block has {noise}, which are not all tokens"
            raise Violation("draft", "wrong token in draft block", message)
        compare(step.request, "draft block", block, draft.rows(step.length, noise))
        tree = draft.tree(block, self._case.topk, self._case.draft_tokens)
        if tree.margin < NEAR_TIE:
            self._counts["near ties"] += 1
            return
        after_sure_token = step._replace(length=step.length + 1, emitted=step.emitted[1:])
        self._check_verify(after_sure_token, verified, tree)
