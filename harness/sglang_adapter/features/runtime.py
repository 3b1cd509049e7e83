"""Deterministic inference, SGLang's own checks, and its fastest paths."""

import sys
from typing import Any

import torch
import triton

from specdiff.harness.device.cpu_torch import CPUTorch
from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.faults import Stub
from specdiff.harness.hooks import (
    Function,
    decorate,
    patch_library,
    replace,
    replace_module,
    returning,
    setting,
    wrap,
)
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.graphs import NO_STREAM
from specdiff.harness.sglang_adapter.features.record import (
    SCHEDULER,
    SPECULATIVE,
    Adapter,
    seen_if,
    seen_in,
)
from specdiff.harness.sglang_adapter.variables import variable

_KERNELS, _CANARY = "sglang.kernels.ops", "sglang.srt.kv_canary"
_INVARIANT = "sglang.srt.batch_invariant_ops:enable_batch_invariant_mode"
_NEXT_BATCH = f"{SCHEDULER}.get_next_batch_to_run"
_HASH = Name(f"{_KERNELS}.sampling.murmur_hash:murmur_hash32_kernel")
_AFTER_VERIFY = f"{SPECULATIVE}.eagle_post_verify_graphs"
_GRAPH_CAPTURE = Name("sglang.srt.distributed.parallel_state:graph_capture")
_HAS_GRAPHS_AFTER_VERIFY = variable("SGLANG_ENABLE_EAGLE_POST_VERIFY_CUDA_GRAPH")
_CANARY_KERNELS = (
    "plan_ref:launch_canary_plan_kernels_torch_reference",
    "verify_ref:launch_canary_verify_kernel_torch_reference",
    "write_ref:launch_canary_write_kernel_torch_reference",
)


@as_kernel
def _hashed(seeds: torch.Tensor, positions: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    """SGLang's Triton kernel stands in for the compiled one that it has for a CPU."""
    hashes = torch.empty(len(seeds), len(columns), dtype=torch.uint32)
    block = triton.next_power_of_2(len(columns))
    _HASH.get()[len(seeds), 1](seeds, positions, columns, hashes, *hashes.shape, BLOCK_SIZE=block)
    return hashes


def _prepare_determinism() -> None:
    # Only FA4's compiler reads this flag, and its package cannot be imported without CuTe.
    flag = Stub(set_batch_invariant=lambda enabled: None)
    replace_module(f"{_KERNELS}.attention.flash_attn.cute.batch_invariance", flag)
    patch_library(torch.ops.sgl_kernel, murmur_hash32_cpu=Stub(default=_hashed))


@wrap(f"{_CANARY}.single_forward_manager.manager:SingleForwardManager.post_ops_outside_graph")
def _unless_failing(check: Function, manager: object) -> None:
    """The canary checks in a `finally` that the pass has ended, so every error would be its own."""
    if sys.exception() is None:
        current.saw("kv_canary")
        check(manager)


@wrap(f"{_AFTER_VERIFY}:_PostVerifyGraphs._capture")
def _captured(capture: Function, graphs: object, slot: Any) -> None:
    with setting(_GRAPH_CAPTURE, lambda *args, **kwargs: NO_STREAM):
        capture(graphs, slot)
    # A recording has done its work, which a GPU's capture leaves to the replay that follows.
    for graph in (slot.graph, slot.commit_graph):
        graph.skip_a_replay()


@wrap(f"{_KERNELS}.kv_canary.{_CANARY_KERNELS[0]}")
def _by_element(plan: Function, *, req_to_token: torch.Tensor, **others: object) -> None:
    """The torch code would copy the whole table, of which the kernel reads only its rows."""
    plan(req_to_token=Stub(detach=lambda: Stub(to=lambda **how: req_to_token)), **others)


def _has_mega_runtime(scheduler: Any) -> Any:
    case = current.case
    if case.algorithm in ("eagle", "eagle3") and case.topk == 1 and not case.dp_attention:
        # Only a pipeline's last stage has a draft worker.
        return scheduler.draft_worker and scheduler.draft_worker._post_verify_graphs
    return _HAS_GRAPHS_AFTER_VERIFY.get().get()


def _has_read_prefill(scheduler: Any, running_batch: object, last_batch: Any) -> bool:
    """With plain overlap, the last batch is still in flight while the next one is formed."""
    if last_batch is None or scheduler.inflight_steps:
        return False
    return bool(last_batch.forward_mode.is_extend())


def _has_plan_stream(scheduler: Any) -> Any:
    return getattr(scheduler.draft_worker, "plan_stream", None)


@wrap(f"{SPECULATIVE}.dflash_info_v2:_get_overlap_plan_stream")
def _planning_blocks(get: Function, device: object) -> Any:
    stream, context = get(device)
    if stream is not None:
        current.saw("plan_stream")
    return stream, context


ADAPTERS = {
    "plan_stream": Adapter(hooks=[seen_if("plan_stream", _has_plan_stream), _planning_blocks]),
    "deterministic": Adapter(
        hooks=[seen_in("deterministic", _INVARIANT)],
        # It replaces torch's products and norms on a GPU, and a toy model has none that round.
        emulated=[returning(_INVARIANT)],
        prepare=_prepare_determinism,
    ),
    "async_asserts": Adapter(hooks=[seen_in("async_asserts", "torch:_assert_async")]),
    "kv_canary": Adapter(
        hooks=[_unless_failing],
        # SGLang has torch code for the canary's kernels.
        emulated=[
            _by_element,
            # That code reads tensors on the host, which a graph can replay only as one operation.
            *(decorate(f"{_KERNELS}.kv_canary.{kernel}", as_kernel) for kernel in _CANARY_KERNELS),
            returning(f"{_CANARY}.api:torch_reference_conflicts_with_decode_graph", False),
        ],
    ),
    "mega_runtime": Adapter(
        hooks=[seen_if("mega_runtime", _has_mega_runtime)],
        emulated=[replace(f"{_AFTER_VERIFY}:torch", CPUTorch()), _captured],
    ),
    "prefill_read_first": Adapter(
        hooks=[seen_in("prefill_read_first", _NEXT_BATCH, _has_read_prefill)]
    ),
}
