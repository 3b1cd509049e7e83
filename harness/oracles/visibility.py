"""Every query saw exactly the keys that the reference says, each once."""

import torch
from torch import Tensor

from specdiff.harness.coding import MARKS_PER_CHANNEL
from specdiff.harness.faults import Violation
from specdiff.harness.observation import V_POISON, Observation
from specdiff.harness.workload import LayerKind, Workload
from specdiff.reference.attention import query_blocks
from specdiff.reference.masks import visible

# Half a key in the fullest channel; proportionally less in the others.
TOLERANCE = 0.5 / MARKS_PER_CHANNEL
NAMED_KEYS = 3


def check_visibility(workload: Workload, observation: Observation) -> None:
    cells = workload.code.cells(workload.device)
    for kind in workload.kinds:
        counts, keys = _expected_counts(workload, kind, cells)
        means = _observed_means(workload, observation, kind)
        divisor = keys + workload.case.sinks
        deviation = (means * divisor[:, None, None] - counts[:, None]).abs()
        wrong = (~(deviation <= TOLERANCE * counts[:, None].clamp_min(1))).any(-1)
        if wrong.any():
            query, group = wrong.nonzero()[0].tolist()
            slots = observation.caches[kind.numeric].slots
            raise _explain(workload, kind, slots, query, means[query, group], counts[query])


def _expected_counts(workload: Workload, kind: LayerKind, cells: Tensor) -> tuple[Tensor, Tensor]:
    """[queries, cells]: the marked keys that each query should see; and [queries], all its keys."""
    code = workload.code
    counts = torch.zeros(workload.new_tokens, code.layers * code.channels, device=workload.device)
    for sequence in workload.sequences:
        for block in query_blocks(sequence.tokens):
            seen = visible(sequence.tokens, kind.reach, block, workload.device).float()
            for coding in cells:
                counts[sequence.queries][block].index_add_(1, coding[sequence.keys], seen)
    return counts, counts.sum(1) / code.codings


def _observed_means(workload: Workload, observation: Observation, kind: LayerKind) -> Tensor:
    """[queries, query heads per KV head, cells]."""
    outputs = torch.stack([observation.outputs[layer] for layer in kind.probes]).float()
    return outputs.unflatten(2, (workload.case.kv_heads, -1)).permute(1, 3, 0, 2, 4).flatten(2)


def _explain(
    workload: Workload, kind: LayerKind, slots: Tensor, query: int, means: Tensor, counts: Tensor
) -> Violation:
    request, key = workload.locate(query, 0)
    sequence = workload.sequences[request]
    reach = kind.reach
    layer = " on a window layer" if reach.window else " on a chunked layer" if reach.chunk else ""

    def violation(cause: str, detail: str) -> Violation:
        who = f"request {request}, {workload.name(request, key)}{layer}"
        return Violation("visibility", cause + layer, f"{who} {detail}")

    if not means.isfinite().all():
        return violation("not finite", "gave an output that is not finite")
    divisor = float(counts.sum()) / workload.code.codings + workload.case.sinks
    # Poison is in every channel, and swamps the marks.
    if float(means.min()) * divisor > V_POISON / 8:
        return violation("wrong keys", "read a slot that holds no token")

    surplus = _surplus_by_token(workload, means, counts)
    row = key - sequence.tokens.prefix
    should_see = torch.zeros_like(surplus, dtype=torch.bool)
    seen = visible(sequence.tokens, reach, slice(row, row + 1), workload.device)[0]
    should_see[sequence.keys[seen]] = True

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
    if any(findings):
        return violation("wrong keys", " and ".join(filter(None, findings)))
    weight = float(means.sum() / counts.sum()) * divisor
    return violation("wrong weight", f"gave its keys {weight:.3g} times their weight")


def _surplus_by_token(workload: Workload, means: Tensor, counts: Tensor) -> Tensor:
    """[tokens]: +1 where every coding counts too many in the token's cell, -1 for too few."""
    both = (means > 0) & (counts > 0)
    if both.any():
        # Most cells are right, so they tell what the backend divided by.
        divisor = (counts[both] / means[both]).median()
    else:
        divisor = 1 / means.max().clamp_min(1e-30)
    signs = (means * divisor - counts).round().sign()[workload.code.cells(workload.device)]
    return signs.sum(0).div(len(signs), rounding_mode="trunc")


def _token_name(workload: Workload, slots: Tensor, reader: int, token: int) -> str:
    request, key = workload.locate(token, reader)
    owner = "its" if request == reader else f"request {request}'s"
    return f"{owner} {workload.name(request, key)} (slot {int(slots[token])})"
