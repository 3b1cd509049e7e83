"""Emulates the one pool of memory that a server's CUDA graphs share."""

from collections.abc import Hashable

import torch
from torch.utils._pytree import tree_leaves

from specdiff.harness.device.graphs import Graph
from specdiff.harness.device.streams.clocks import DEVICE
from specdiff.harness.device.streams.placement import Placement


class GraphPool:
    """A graph's outputs may lie where any graph captured before it keeps its temporaries.

    On a GPU that depends on the allocator. Here they always do, so a late read always shows.
    """

    def __init__(self) -> None:
        self._order: dict[Hashable, int] = {}
        self._fresh: dict[Hashable, list[torch.Tensor]] = {}  # replayed, and not yet overwritten
        self._outputs: dict[Hashable, list[torch.Tensor]] = {}
        self._temporaries = torch.empty(0)  # stands for all of them, which each replay writes

    def add(self, graph: Hashable) -> None:
        if Placement.active and not self._order:
            self._temporaries = torch.empty(1, device=DEVICE)
        self._order[graph] = len(self._order)
        # A prefill's graph in segments copies its outputs to a buffer outside the pool.
        self._outputs[graph] = (
            graph.allocated(_tensors(graph.outputs)) if isinstance(graph, Graph) else []
        )

    @torch.inference_mode()
    def replaying(self, graph: Hashable) -> None:
        self._temporaries.zero_()
        for other in [other for other in self._fresh if self._order[other] > self._order[graph]]:
            for output in self._fresh.pop(other):
                output.fill_(torch.nan if output.is_floating_point() else -1)
        self._fresh[graph] = self._outputs[graph]


def _tensors(outputs: object) -> list[torch.Tensor]:
    """Those in containers, and in the fields of records."""
    leaves = (getattr(leaf, "__dict__", None) or leaf for leaf in tree_leaves(outputs))
    return [leaf for leaf in tree_leaves(list(leaves)) if isinstance(leaf, torch.Tensor)]
