"""A single pass's indexers, with their inputs and their cache."""

from typing import Any

import torch
from torch import Tensor

from specdiff.harness.kernels import indexer
from specdiff.harness.observation import INDEX_POISON
from specdiff.harness.sglang_adapter.indexer import Selector
from specdiff.harness.workload import Workload
from specdiff.reference.toy_index import DIGITS, INDEX_DIM

# The later layers share the last indexer's selection, as in GLM-5.
INDEXERS = 2


class Selection:
    def __init__(self, workload: Workload, pool: Any, tokens: int) -> None:
        self._workload, device = workload, workload.device
        self._selectors = [Selector(workload.case, layer, device) for layer in range(INDEXERS)]
        self._caches = list(map(pool.get_index_k_with_scale_buffer, range(INDEXERS)))
        rows = (len(workload.calls), tokens)
        self._q = torch.ones(*rows, DIGITS, INDEX_DIM, dtype=torch.bfloat16, device=device)
        self._k = torch.ones(*rows, INDEX_DIM, dtype=torch.bfloat16, device=device)

    def load(self, slots: Tensor) -> None:
        """Sets the inputs, and the caches as they are before the pass."""
        workload, index = self._workload, self._workload.index
        assert index
        for call, tokens in enumerate(workload.calls):
            self._q[call, : len(tokens)] = index.q[tokens]
            self._k[call, : len(tokens)] = index.k[tokens]
        every = torch.arange(len(self._caches[0]) * indexer.PAGE, device=workload.device)
        keys = index.k.new_full((len(every), INDEX_DIM), INDEX_POISON)
        keys[slots[workload.new_tokens :]] = index.k[workload.new_tokens :]
        for cache in self._caches:
            indexer.store(keys, cache, every)

    def select(self, call: int, layer: int, batch: Any, *, dense: bool) -> Tensor:
        if layer < INDEXERS:
            q, k = (inputs[call, : len(batch.out_cache_loc)] for inputs in (self._q, self._k))
            self._chosen = self._selectors[layer](q, k, batch, selects=not dense)
        return self._chosen

    def index_keys(self) -> list[Tensor]:
        return list(map(indexer.unpacked_keys, self._caches))
