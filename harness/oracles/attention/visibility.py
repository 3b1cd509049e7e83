"""Checks that every query saw exactly the keys that the reference says, each once."""

import torch
from torch import Tensor

from specdiff.harness.observation import Observation
from specdiff.harness.oracles.attention.groups import Group
from specdiff.harness.oracles.attention.wrong_keys import explain
from specdiff.harness.workload import LayerKind, Workload


def check_visibility(workload: Workload, observation: Observation, groups: list[Group]) -> None:
    cells = workload.code.cells(workload.device)
    for kind in workload.kinds:
        counts, keys = _expected_counts(workload, groups, kind, cells)
        means = _observed_means(workload, observation, kind)
        divisor = keys + workload.case.sinks
        deviation = (means * divisor[:, None, None] - counts[:, None]).abs()
        wrong = (~(deviation <= workload.code.tolerance * counts[:, None].clamp_min(1))).any(-1)
        if wrong.any():
            query, head = wrong.nonzero()[0].tolist()
            slots = observation.caches[kind.numeric].slots
            raise explain(workload, kind, slots, query, means[query, head], counts[query])


def _expected_counts(
    workload: Workload, groups: list[Group], kind: LayerKind, cells: Tensor
) -> tuple[Tensor, Tensor]:
    """[queries, cells]: the marked keys that each query should see; and [queries], all its keys."""
    code = workload.code
    counts = torch.zeros(workload.new_tokens, code.layers * code.channels, device=workload.device)
    for group in groups:
        for block, seen in group.masks(kind.reach):
            for marking in cells[:, group.keys]:
                counts[group.queries][block].index_add_(1, marking, seen.float())
    return counts, counts.sum(1) / code.markings


def _observed_means(workload: Workload, observation: Observation, kind: LayerKind) -> Tensor:
    """[queries, heads, cells], with each KV head's channels rolled back."""
    outputs = torch.stack([observation.outputs[layer] for layer in kind.probes], 2).float()
    groups = outputs.chunk(workload.case.kv_heads, 1)
    return torch.cat([group.roll(-head, -1) for head, group in enumerate(groups)], 1).flatten(2)
