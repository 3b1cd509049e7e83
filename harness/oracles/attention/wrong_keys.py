"""Reads a wrong count code back into the keys that a query missed, read or doubled."""

import torch
from torch import Tensor

from specdiff.harness.faults import Violation
from specdiff.harness.workload import LayerKind, Workload
from specdiff.reference.masks import visible
from specdiff.reports.records import SeenKeys

NAMED_KEYS = 3
PICTURED_KEYS = 48


def explain(
    workload: Workload, kind: LayerKind, slots: Tensor, query: int, means: Tensor, counts: Tensor
) -> Violation:
    request, key = workload.locate(query, 0)
    sequence = workload.sequences[request]
    reach = kind.reach
    layer = " on a window layer" if reach.window else " on a chunked layer" if reach.chunk else ""

    def violation(cause: str, detail: str, keys: SeenKeys | None = None) -> Violation:
        who = f"request {request}, {workload.name(request, key)}{layer}"
        return Violation("visibility", cause + layer, f"{who} {detail}", keys)

    if not means.isfinite().all():
        return violation("not finite", "gave an output that is not finite")
    markings = workload.code.markings
    residual = workload.code.counts_behind(means, counts) - counts
    if not residual.any() and workload.code.marked < workload.code.tokens:
        return violation("wrong keys", "has wrong keys among those that have no marks")
    if not residual.any():
        divisor = float(counts.sum()) / markings + workload.case.sinks
        weight = float(means.sum() / counts.sum()) * divisor
        return violation("wrong weight", f"gave its keys {weight:.3g} times their weight")
    # Marks add up to 1 in each marking, whichever keys were seen. Poison adds far more.
    if float(means.sum()) > 1.5 * markings:
        return violation("wrong keys", "read a slot that holds no token")
    surplus = _surplus_by_token(workload, request, residual)
    if surplus is None:
        return violation("wrong keys", "has wrong keys that cannot be named")
    row = key - sequence.tokens.prefix
    should_see = torch.zeros_like(surplus, dtype=torch.bool)
    seen = visible(sequence.tokens, reach, slice(row, row + 1), workload.device)
    seen = workload.selected(seen, slice(query, query + 1), sequence.keys)[0]
    should_see[sequence.keys[seen]] = True

    if (surplus[should_see] > 0).all() and not surplus[~should_see].any():
        return violation("wrong weight", "gave its keys unequal weights")

    def listed(verb: str, chosen: Tensor) -> str:
        tokens = chosen.nonzero().flatten().tolist()
        names = [_token_name(workload, slots, request, token) for token in tokens[:NAMED_KEYS]]
        more = f" and {len(tokens) - NAMED_KEYS} more" if len(tokens) > NAMED_KEYS else ""
        return f"{verb} {', '.join(names)}{more}" if tokens else ""

    findings = [
        listed("missed", (surplus < 0) & should_see),
        listed("read", (surplus > 0) & ~should_see),
        listed("doubled", (surplus > 0) & should_see),
    ]
    own = sequence.keys
    first_wrong = int((surplus[own] != 0).int().argmax())
    first = max(0, min(first_wrong - PICTURED_KEYS // 4, len(own) - PICTURED_KEYS))
    shown = own[first : first + PICTURED_KEYS]
    keys = SeenKeys(
        *(request, key, first),
        slots=slots[shown].tolist(),
        expected=should_see[shown].int().tolist(),
        seen=(should_see + surplus)[shown].int().tolist(),
        foreign=int(surplus.index_fill(0, own, 0).sum()),
    )
    return violation("wrong keys", " and ".join(filter(None, findings)), keys)


def _surplus_by_token(workload: Workload, request: int, residual: Tensor) -> Tensor | None:
    """[tokens]: how much too often each was seen; None if too many are wrong to be told apart.

    A token is a suspect if its cells are off in every marking. An innocent one can share each of
    its cells with a guilty one, so suspects are named only if they add up to the residual.
    """
    cells = workload.code.cells(workload.device)
    residual = torch.nn.functional.pad(residual, (0, 1))  # For the tokens without marks.
    in_cells = residual[cells]
    suspects = in_cells.amin(0).relu() - (-in_cells).amin(0).relu()
    own = torch.zeros_like(suspects).index_fill_(0, workload.sequences[request].keys, 1)
    for surplus in (suspects, suspects.sign(), suspects * own, suspects.sign() * own):
        total = torch.zeros_like(residual)
        total.index_add_(0, cells.flatten(), surplus.repeat(len(cells)))
        if torch.equal(total, residual):
            return surplus
    return None


def _token_name(workload: Workload, slots: Tensor, reader: int, token: int) -> str:
    request, key = workload.locate(token, reader)
    owner = "its" if request == reader else f"request {request}'s"
    return f"{owner} {workload.name(request, key)} (slot {int(slots[token])})"
