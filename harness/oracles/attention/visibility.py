"""Checks that every query saw exactly the keys that the reference says, each once."""

from collections.abc import Iterator

import torch
from torch import Tensor

from specdiff.harness.observation import Observation
from specdiff.harness.oracles.attention.groups import Group
from specdiff.harness.oracles.attention.wrong_keys import explain
from specdiff.harness.workload import LayerKind, Workload


def any_wrong_key(workload: Workload, observation: Observation, groups: list[Group]) -> Tensor:
    """For each kind of layer, whether `check_visibility` would raise. Stays on the device."""
    return ~torch.stack([right.all() for *_, right in _compare(workload, observation, groups)])


def check_visibility(workload: Workload, observation: Observation, groups: list[Group]) -> None:
    for kind, means, counts, right in _compare(workload, observation, groups):
        if not right.all():
            query, head = (~right.all(-1)).nonzero()[0].tolist()
            slots = observation.caches[kind.numeric].slots
            raise explain(workload, kind, slots, query, means[query, head], counts[query])


def _compare(
    workload: Workload, observation: Observation, groups: list[Group]
) -> Iterator[tuple[LayerKind, Tensor, Tensor, Tensor]]:
    """Yields each kind with its observed means, its expected counts, and where the two agree."""
    cells = workload.code.cells(workload.device)
    for kind in workload.kinds:
        counts, keys = _expected_counts(workload, groups, kind, cells)
        means, expected = _observed_means(workload, observation, kind), counts[:, None]
        divisor = keys + 1 if workload.case.sinks else keys
        deviation = (means * divisor[:, None, None]).sub_(expected).abs_()
        yield kind, means, counts, deviation <= workload.code.tolerance * expected.clamp_min(1)


def _expected_counts(
    workload: Workload, groups: list[Group], kind: LayerKind, cells: Tensor
) -> tuple[Tensor, Tensor]:
    """[queries, cells]: the marked keys that each query should see; and [queries], all its keys."""
    code = workload.code
    counts = torch.zeros(workload.new_tokens, code.size + 1, device=workload.device)
    for group in groups:
        for block, seen in group.masks(kind.reach):
            own, weights = counts[group.queries][block], seen.float()
            for marking in cells.index_select(1, group.keys).unbind():
                own.index_add_(1, marking, weights)
    return counts[:, :-1], counts.sum(1) / code.markings


def _observed_means(workload: Workload, observation: Observation, kind: LayerKind) -> Tensor:
    """[queries, heads, cells], with each KV head's channels rolled back."""
    outputs = torch.stack([observation.outputs[layer] for layer in kind.probes], 2).float()
    for head, group in enumerate(outputs.chunk(workload.case.kv_heads, 1)[1:], 1):
        group.copy_(group.roll(-head, -1))
    return outputs.flatten(2) / workload.code.gain
