"""Groups small requests, so that the reference computes each group in one call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from specdiff.harness.transfers import to_device
from specdiff.harness.workload import Workload
from specdiff.reference.attention import Mask, masks_of
from specdiff.reference.masks import Reach, visible
from specdiff.reference.tokens import Tokens

# The scores of a group, all heads counted. Most are masked, which a GPU does not feel.
MOST_SCORES = {"cpu": 1 << 14, "cuda": 1 << 21}


@dataclass(frozen=True)
class Group:
    """Neighbouring requests. `keys` holds their token numbers, one request after another."""

    members: Sequence[Tokens]
    queries: slice
    keys: Tensor
    workload: Workload
    _masks: dict[Reach, Tensor] = field(default_factory=dict)

    def masks(self, reach: Reach) -> Iterator[Mask]:
        for block, seen in self._in_reach(reach):
            first = self.queries.start + (block.start or 0)
            yield block, self.workload.selected(seen, slice(first, first + len(seen)), self.keys)

    def _in_reach(self, reach: Reach) -> Iterator[Mask]:
        device, heads = self.keys.device, self.workload.case.q_heads
        if not _fit(self.members, heads, device):
            return masks_of(self.members[0], reach, heads, device)
        if reach not in self._masks:
            own = (visible(one, reach, slice(None), torch.device("cpu")) for one in self.members)
            self._masks[reach] = to_device(torch.block_diag(*own), device)
        return iter([(slice(None), self._masks[reach])])


def grouped(workload: Workload) -> list[Group]:
    requests, keys = [s.tokens for s in workload.sequences], [s.keys for s in workload.sequences]
    heads = workload.case.q_heads
    groups, first, query = [], 0, 0
    for end in range(1, len(requests) + 1):
        if end == len(requests) or not _fit(requests[first : end + 1], heads, keys[0].device):
            members = requests[first:end]
            queries = slice(query, query + sum(one.new for one in members))
            groups.append(Group(members, queries, torch.cat(keys[first:end]), workload))
            first, query = end, queries.stop
    return groups


def _fit(members: Sequence[Tokens], heads: int, device: torch.device) -> bool:
    scores = heads * sum(one.new for one in members) * sum(one.keys for one in members)
    return scores <= MOST_SCORES[device.type]
