"""Checks multi-layer EAGLE, whose draft models all run after the target."""

from collections import Counter

from specdiff.harness.oracles.history.drafts.base import DRAFT, TARGET, DraftOracle, Verify, compare
from specdiff.harness.oracles.history.events import Buffer, model_name
from specdiff.harness.oracles.history.script import Script
from specdiff.reference.drafts.eagle import EagleDraft
from specdiff.reference.drafts.layered import LayeredDraft
from specdiff.reference.generation import Keys, Row
from specdiff.reference.speculation import Tree


class LayeredOracle(DraftOracle):
    def __init__(self, script: Script, counts: Counter[str]) -> None:
        super().__init__(script, counts)
        case = script.case
        self.prefilled_drafts = case.steps
        self._first = list(map(EagleDraft, script.generations))
        self._drafts = [
            LayeredDraft(g, case.steps, chained=case.chained) for g in script.generations
        ]

    def _calls(self, width: int) -> list[tuple[int, int]]:
        return [(TARGET, width), *((DRAFT + step, width) for step in range(self._case.steps))]

    def _draft_keys(self, request: int, model: int, length: int) -> Keys:
        """A later model's keys are known only from the last pass on: the radix cache may swap the
        slots before it for another request's, whose passes ended elsewhere."""
        first = self._first[request].keys(length)
        return first if model == DRAFT else first.first(0)

    def _check_prefill(self, request: int, span: range, drafts: list[list[Row]]) -> None:
        # Within the prompt, its own next token is as right as a draft of it.
        prompt = self._script.prompts[request][span.stop + 1 :]
        given = zip(prompt, drafts[1:], strict=False)
        known = [token if rows and rows[-1].token == token else None for token, rows in given]
        self._check_extend(request, "prefill", span, drafts, known)

    def _check_step(self, step: Verify) -> None:
        verified, *drafts = step.calls
        self._check_verify(step, verified, Tree.chain(self._drafts[step.request].proposal))
        span = range(step.length, step.length + len(step.emitted))
        self._check_extend(step.request, "extend", span, drafts, [])

    def _check_extend(
        self, request: int, stage: str, span: range, calls: list[list[Row]], known: list[int | None]
    ) -> None:
        draft, slots = self._drafts[request], self.memory.holdings[request].slots[: span.start]
        draft.keys[0] = self._first[request].keys(span.start)
        for step in range(1, len(calls)):
            found = self.memory.contents[Buffer(DRAFT + step, 0, "V")]
            draft.keys[step] = draft.keys[0]._replace(digests=tuple((found[s],) for s in slots))
        for step, (rows, right) in enumerate(zip(calls, draft.extend(span, known), strict=True)):
            compare(request, f"{model_name(DRAFT + step)} {stage}", rows[: len(span)], right)
