"""Gives SGLang a stated amount of memory for its KV pools, and measures what they take."""

from collections import Counter
from typing import Any

from specdiff.cases.case import Case
from specdiff.cases.histories import smallest_pool
from specdiff.cases.validity import MLA_HEAD_DIM
from specdiff.harness.device.streams.placement import unwatched
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.record import Adapter, after
from specdiff.harness.trace.events import Allocated
from specdiff.reference.toy_models import CHANNELS

AMPLE = 1 << 30  # bytes, where a flag sets the pool's size
ROOM = 3  # times what `pool` slots could take, since SGLang may keep some back


def available_bytes(case: Case) -> int:
    if "memory_budget" not in case.switches:
        return AMPLE
    layers = 2 * (2 + case.most_steps * (case.algorithm == "multi_layer"))
    numbers = MLA_HEAD_DIM if case.mla else 2 * CHANNELS * current.place.heads // case.attn_tp
    # With no radix cache, SGLang first sets aside a window for each request that may run.
    windows = case.swa_pool * case.most_running * smallest_pool(case) // 2
    return ROOM * max(case.pool, windows) * layers * numbers


def _measure(scheduler: Any) -> None:
    from specdiff.harness.sglang_adapter.loop.scheduler_state import cached_layers  # Needs SGLang.

    taken = Counter[int]()
    with unwatched():
        for layer in cached_layers(scheduler, current.history.script):
            # Each pool has a page for padding besides its slots, which no budget counts.
            buffers = [own[current.case.page_size :] for own in layer.pool.get_kv_buffer(layer.id)]
            if layer.is_sparse:
                buffers.append(layer.pool.get_index_k_with_scale_buffer(layer.id)[1:])
            # MLA's V is a view of its K.
            distinct = {buffer.data_ptr(): buffer.nbytes for buffer in reversed(buffers)}
            taken[layer.model] += sum(distinct.values())
    current.saw("memory_budget")
    current.write(Allocated(available_bytes(current.case), dict(taken)))


ADAPTERS = {"memory_budget": Adapter(hooks=[after("__init__", _measure)])}
