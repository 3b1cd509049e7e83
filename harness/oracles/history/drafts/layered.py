"""Checks multi-layer EAGLE, whose draft models all run after the target."""

from collections import Counter

from specdiff.harness.oracles.history.drafts.base import DRAFT, TARGET, DraftOracle, Verify, compare
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.trace.events import Buffer, Ran, Received, model_name
from specdiff.reference.drafts.eagle import EagleDraft
from specdiff.reference.drafts.layered import LayeredDraft, rows_run_again
from specdiff.reference.generation import Keys
from specdiff.reference.rows import Row
from specdiff.reference.speculation import Tree
from specdiff.reference.toy_state import CONV_WIDTH


class LayeredOracle(DraftOracle):
    def __init__(self, script: Script, counts: Counter[str]) -> None:
        super().__init__(script, counts)
        case = script.case
        self.prefilled_drafts = case.steps
        self._first = list(map(EagleDraft, script.generations))
        self._drafts = [
            LayeredDraft(g, case.steps, chained=case.chained) for g in script.generations
        ]
        again = rows_run_again(case.steps, CONV_WIDTH) if case.recurrent else (0, 0)
        self._warm_up, self._mended = again
        self._prefill_starts: dict[int, int] = {}
        self._foreseen: dict[int, int] = {}  # by request: the drafts that the reference can tell
        self._writers: dict[int, set[int]] = {}  # by slot: who mends it in this batch

    def _calls(self, width: int) -> list[tuple[int, int]]:
        rows = self._warm_up + self._mended + width
        return [(TARGET, width), *((DRAFT + step, rows) for step in range(self._case.steps))]

    def received(self, event: Received, length: int) -> None:
        """Later models' drafts depend on where the other server's passes ended."""
        super().received(event, length)
        request = event.request
        self._prefill_starts[request], draft = length, self._drafts[request]
        draft.keys[:] = [self._first[request].keys(0)] * self._case.steps
        draft.extend(range(length), [])
        in_one_pass = len(self._case.requests) == 1 and not self._case.prefill_chunk
        self._foreseen[request] = self._case.steps if in_one_pass else 1

    def _mended_span(self, request: int) -> range:
        """Only tokens since the start of the last prefill can be run again."""
        length = self._lengths[request]
        kept = length - self._prefill_starts[request] - self._warm_up
        return range(length - max(0, min(self._mended, kept)), length)

    def ran(self, batch: Ran) -> None:
        self._writers = {}
        for request in () if batch.spans else batch.requests:
            for position in self._mended_span(request):
                slot = self.memory.holdings[request].slots[position]
                self._writers.setdefault(slot, set()).add(request)
        super().ran(batch)

    def _draft_keys(self, request: int, model: int, length: int) -> Keys:
        """A later model's keys are known only from the last pass on: the radix cache may swap the
        slots before it for another request's, whose passes ended elsewhere."""
        first = self._first[request].keys(length)
        return first if model == DRAFT else first.first(0)

    def _check_prefill(self, request: int, span: range, drafts: list[list[Row]]) -> None:
        self._prefill_starts[request] = span.start
        self._foreseen.pop(request, None)
        # Within the prompt, its own next token is as right as a draft of it.
        prompt = self._script.prompts[request][span.stop + 1 :]
        given = zip(prompt, drafts[1:], strict=False)
        known = [token if rows and rows[-1].token == token else None for token, rows in given]
        self._check_extend(request, "prefill", span, drafts, known)

    def _check_step(self, step: Verify) -> None:
        verified, *drafts = step.calls
        request, proposal = step.request, self._drafts[step.request].proposal
        if (known := self._foreseen.get(request, len(proposal))) < len(proposal):
            self._counts["unforeseeable drafts"] += 1
            proposal = [*proposal[:known], *(row.token for row in verified[1 + known :])]
        self._check_verify(step, verified, Tree.chain(proposal))
        # Where the radix cache shares a slot, another request may mend it in the same pass.
        slots = self.memory.holdings[request].slots[: step.length]
        if any(self._writers.get(slot, {request}) != {request} for slot in slots):
            self._foreseen[request] = 0
            drafts = drafts[:1]
        else:
            self._foreseen.pop(request, None)
        mended = self._mended_span(request)
        self._counts["mended keys"] += len(mended)
        skipped = self._warm_up + self._mended - len(mended)
        span = range(mended.start, step.length + len(step.emitted))
        self._check_extend(request, "extend", span, [rows[skipped:] for rows in drafts], [])

    def _check_extend(
        self, request: int, stage: str, span: range, calls: list[list[Row]], known: list[int | None]
    ) -> None:
        draft, slots = self._drafts[request], self.memory.holdings[request].slots[: span.start]
        draft.keys[0] = self._first[request].keys(span.start)
        for step in range(1, self._case.steps):
            found = dict(self.memory.contents)[Buffer(DRAFT + step, 0, "V")]
            draft.keys[step] = draft.keys[0]._replace(digests=tuple((found[s],) for s in slots))
        for step, (rows, right) in enumerate(zip(calls, draft.extend(span, known), strict=False)):
            compare(request, f"{model_name(DRAFT + step)} {stage}", rows[: len(span)], right)
