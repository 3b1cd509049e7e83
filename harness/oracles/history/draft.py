"""Checks each model call's tokens, positions, hidden states and keys, and the draft tree."""

import itertools
from collections import Counter

from specdiff.harness.faults import Violation
from specdiff.harness.oracles.history.events import Ran
from specdiff.harness.oracles.history.script import Script
from specdiff.reference.generation import Row, Step
from specdiff.reference.speculation import move_accepted

# Scores this close may rank either way in float32.
NEAR_TIE = 1e-4


class DraftOracle:
    """Checks each batch. A fault in `deferred` is raised last, so that it hides no other."""

    def __init__(self, script: Script, counts: Counter[str]) -> None:
        self._script, self._counts = script, counts
        self._lengths: dict[int, int] = {}
        self.deferred: Violation | None = None

    def ran(self, batch: Ran) -> None:
        draft_steps = 0 if batch.spans else self._script.case.steps - 1
        expected = [*[True] * draft_steps, False, True]
        if (roles := [call.draft for call in batch.calls]) != expected:
            names = ", ".join("draft" if draft else "target" for draft in roles)
            raise Violation("draft", "model calls", f"the models were called in the order {names}")
        start = 0
        for index, request in enumerate(batch.requests):
            if batch.spans:
                self._prefill(batch, index, batch.spans[index], start)
                start += len(batch.spans[index])
            else:
                self._step(batch, index)
            self._check_emitted(request, batch.emitted[index], prefill=bool(batch.spans))

    def _prefill(self, batch: Ran, index: int, span: range, start: int) -> None:
        request = batch.requests[index]
        generation = self._script.generations[request]
        target, draft = (call.rows[start : start + len(span)] for call in batch.calls)
        _compare(request, "prefill", target, generation.target_rows(span.stop)[span.start :])
        _compare(request, "draft prefill", draft, generation.draft_rows(span.stop)[span.start :])
        self._lengths[request] = span.stop

    def _step(self, batch: Ran, index: int) -> None:
        case, request = self._script.case, batch.requests[index]
        generation, length = self._script.generations[request], self._lengths[request]
        widths = [case.topk] * (case.steps - 1) + [case.draft_tokens] * 2
        *drafted, verified, extended = (
            call.rows[index * width : (index + 1) * width]
            for call, width in zip(batch.calls, widths, strict=True)
        )
        observed = itertools.chain(*drafted)
        step = generation.step(length, case.topk, case.steps, case.draft_tokens, observed)
        count = len(batch.emitted[index])
        if step.tree.margin < NEAR_TIE:
            self._counts["near ties"] += 1
        else:
            self._check_drafting(request, drafted, step)
            # The order of the tree's nodes is free.
            _compare(request, "verify", sorted(verified), sorted(step.verified))
            self._check_acceptance(request, batch.emitted[index], step)
        right = generation.draft_rows(length + count)[length:]
        _compare(request, "draft extend", extended[:count], right)
        self._lengths[request] += count
        self._counts[f"accepted {count - 1}"] += 1
        self._counts["all accepted"] += count > case.steps

    def _check_drafting(self, request: int, drafted: list[list[Row]], step: Step) -> None:
        generation = self._script.generations[request]
        for number, (rows, right) in enumerate(zip(drafted, step.drafted, strict=True)):
            keys, excused = {row[:-1]: row.seen for row in right}, []
            for branch, row in enumerate(rows):
                differs = number > 0 and keys.get(row[:-1], row.seen) != row.seen
                if differs and row == generation.continued(drafted[number - 1][branch], row):
                    self.deferred = self.deferred or _stale_branch(request, number, branch)
                    row = row._replace(seen=keys[row[:-1]])
                excused.append(row)
            _compare(request, f"draft step {number}", sorted(excused), sorted(right))

    def _check_acceptance(self, request: int, emitted: list[int], step: Step) -> None:
        if emitted != (right := [*step.accepted, step.bonus]):
            message = f"request {request}'s verify gave {emitted}, not {right}"
            raise Violation("tokens", "wrong acceptance", message)
        path = move_accepted(step.tree, step.tree.nodes, step.accepted)[1:]
        self._counts["later branches"] += any(n != step.tree.children(n[:-1])[0] for n in path)

    def _check_emitted(self, request: int, emitted: list[int], *, prefill: bool) -> None:
        length = self._lengths[request]
        if prefill and length < len(self._script.prompts[request]):
            self._counts["prefill chunks"] += 1
            return
        right = self._script.generations[request].tokens(length + 1)[-len(emitted) :]
        if emitted != right:
            message = f"request {request} got {emitted}, not {right}"
            raise Violation("tokens", "wrong token", message)


def _stale_branch(request: int, step: int, branch: int) -> Violation:
    return Violation(
        "draft",
        "branch keeps its keys",
        f"request {request}'s draft step {step} gave branch {branch} a parent from another branch,"
        " but it attended to its own earlier tokens",
    )


def _compare(request: int, stage: str, rows: list[Row], right: list[Row]) -> None:
    def violation(cause: str, detail: str) -> Violation:
        kind = stage.rstrip(" 0123456789")
        return Violation("draft", f"{cause} in {kind}", f"request {request}'s {stage} {detail}")

    if len(rows) != len(right):
        raise violation("wrong size", f"has {len(rows)} tokens, not {len(right)}")
    for field in ("position", "token"):
        got, wanted = ([getattr(row, field) for row in side] for side in (rows, right))
        if got != wanted and (field == "token" or sorted(got) != sorted(wanted)):
            first = next(at for at in range(len(got)) if got[at] != wanted[at])
            shown = slice(max(0, first - 3), first + 5)
            raise violation(f"wrong {field}", f"has {field}s {got[shown]}, not {wanted[shown]}")
    for row, wanted_row in zip(rows, right, strict=True):
        where = f"at position {row.position}"
        if row.hidden != wanted_row.hidden:
            raise violation("wrong hidden state", f"got a wrong hidden state {where}")
        if row != wanted_row:
            raise violation("wrong keys", f"attended to wrong keys {where}")
