"""The hierarchical cache, with its copies made by torch where there is no GPU."""

from typing import Any

import torch
from torch import Tensor

from specdiff.harness.device.streams.placement import Placement
from specdiff.harness.hooks import Function, add_global, replace, returning, setting, wrap
from specdiff.harness.kernels import host_copies, host_rows
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.record import Adapter, after, seen_if, seen_in
from specdiff.harness.trace.events import Allocated

_HOST = "sglang.srt.mem_cache.pool_host"
_CONTROLLER = "sglang.srt.managers.cache_controller"
_ENGINE = "sglang.srt.mem_cache.l2_transfer:L2TransferEngine"
_BREAKABLE = "sglang.srt.model_executor.runner_backend.breakable_cuda_graph_backend"
_KERNELS = (
    host_copies.transfer_kv_all_layer_direct_lf_pf,
    host_copies.transfer_kv_per_layer_direct_pf_lf,
    host_rows.transfer_kv_all_layer_lf_pf,
    host_rows.transfer_kv_all_layer_mla_lf_pf,
    host_rows.transfer_kv_per_layer_pf_lf,
    host_rows.transfer_kv_per_layer_mla_pf_lf,
)
_LEAST_LOADED = Name(
    "sglang.srt.mem_cache.unified_radix_cache:UnifiedRadixCache.load_back_threshold"
)


@wrap(f"{_CONTROLLER}:LayerDoneCounter.wait_until")
def _for_sglang_alone(wait: Function, counter: object, *args: Any, **kwargs: Any) -> None:
    """specdiff reads the pools too, and its wait would hide the lack of one."""
    if torch._C._is_torch_function_enabled():
        wait(counter, *args, **kwargs)


def _pinned(dims: tuple[int, ...], dtype: torch.dtype, **how: object) -> Tensor:
    return torch.zeros(dims, dtype=dtype, device="cpu", pin_memory=bool(Placement.active))


def _prepare() -> None:
    """Its modules import the kernels only if they find a GPU."""
    for pool in ("mha", "mla", "dsa", "mamba"):
        for kernel in _KERNELS:
            add_global(Name(f"{_HOST}.{pool}:_is_cuda"), kernel.__name__, kernel)


def _measure_the_host(scheduler: Any) -> None:
    """`--hicache-size` is divided by the bytes that the pool states for a token."""
    if not current.case.has_real_models:
        pool = scheduler.tree_cache.cache_controller.mem_pool_host.anchor_entry.host_pool
        stated = pool.size * pool.size_per_token
        current.write(Allocated(stated, {0: pool.kv_buffer.nbytes}, on_host=True))


def _writes_back(scheduler: Any) -> bool:
    return bool(scheduler.tree_cache.cache_controller.write_policy == "write_back")


def _copies_by_kernel(scheduler: Any) -> bool:
    return bool(scheduler.tree_cache.cache_controller.io_backend == "kernel")


def _packs_the_draft(scheduler: Any) -> bool:
    has_the_draft = current.place.is_last_stage
    return has_the_draft and scheduler.draft_worker.hicache_draft_plan.mode == "packed"


ADAPTERS = {
    "hicache": Adapter(
        hooks=[
            seen_in("hicache", f"{_ENGINE}.submit_host_to_device"),
            after("__init__", _measure_the_host),
            # SGLang computes a prefix of under ten tokens again, and few here are longer.
            after("__init__", lambda s: setting(_LEAST_LOADED, 1, on=s.tree_cache)),
        ],
        emulated=[
            _for_sglang_alone,
            # It edits a graph's nodes. Without it, a replay first waits for every layer's load.
            returning(f"{_BREAKABLE}:HiCacheGraphEvents"),
            replace(f"{_HOST}.common:alloc_with_host_register", _pinned),
        ],
        prepare=_prepare,
    ),
    "write_back": Adapter(hooks=[seen_if("write_back", _writes_back)]),
    "kernel_copies": Adapter(hooks=[seen_if("kernel_copies", _copies_by_kernel)]),
    "packed_draft": Adapter(hooks=[seen_if("packed_draft", _packs_the_draft)]),
}
