"""Stand-ins for FlashInfer's TRT-LLM calls: XQA on Hopper and SM120, trtllm-gen on Blackwell."""

import inspect
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.faults import Violation
from specdiff.harness.kernels.head_sizes import TRTLLM_GEN_HEAD_SIZES
from specdiff.harness.kernels.launch import Launch, not_modelled, refuse_unless, written_to
from specdiff.harness.kernels.taps import emulate

PAGE_SIZES = (16, 32, 64, 128)
WIDE_HEAD_GROUP = 16


def launch_of(
    *,
    query: Tensor,
    kv_cache: tuple[Tensor, Tensor],
    block_tables: Tensor,
    seq_lens: Tensor,
    bmm1_scale: float = 1.0,
    bmm2_scale: float = 1.0,
    window_left: int = -1,
    sinks: Tensor | None = None,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    q_len_per_req: int | None = 1,
    max_q_len: int | None = None,
    cum_seq_lens_q: Tensor | None = None,
    causal: bool = True,
    **_others: object,
) -> Launch:
    k, v = (cache.transpose(1, 2) for cache in kv_cache)  # They come as [pages, heads, page, d].
    return Launch(
        *("TRT-LLM", query, k, v, block_tables, seq_lens, cum_seq_lens_q),
        max_queries=max_q_len or q_len_per_req or 1,
        scale=bmm1_scale,
        out_dtype=out_dtype or (query if out is None else out).dtype,
        left=None if window_left < 0 else window_left,
        right=0 if causal else None,
        sinks=sinks,
        out_scale=bmm2_scale,
    )


# The others only size the launch, or repeat what the modelled arguments say.
_MODELLED = {
    *inspect.signature(launch_of).parameters,
    *("workspace_buffer", "max_seq_len", "max_kv_len", "batch_size", "cum_seq_lens_kv"),
    *("multi_ctas_kv_counter_buffer", "enable_pdl"),
}


def batch_decode(
    architecture: Architecture, *, widest_xqa_head: int = 256, **arguments: Any
) -> Tensor:
    mask, out = arguments.pop("mask", None), arguments.get("out")
    launch = _checked_launch(arguments)
    if architecture == Architecture.BLACKWELL:
        _require_cubin(launch, TRTLLM_GEN_HEAD_SIZES)
    else:
        _refuse_xqa_heads(launch, widest_xqa_head)
        refuse_unless(launch.query_starts is None, "xqa takes no cum_seq_lens_q", ValueError)
        same_dtype = launch.q.dtype == launch.out_dtype
        refuse_unless(same_dtype, "Output and query must have the same dtype", AssertionError)
        if launch.max_queries > 1:
            has_mask = mask is not None
            refuse_unless(has_mask, "Mask is required for speculative decoding", AssertionError)
            shape = len(launch.table), launch.max_queries, launch.table.shape[1] * launch.k.shape[1]
            visible = torch.empty(shape, dtype=torch.bool, device=mask.device)
            _unpack(mask, launch.lengths, visible)
            launch = replace(launch, mask=visible, right=None)  # Only the mask makes it causal.
    return written_to(out, emulate(launch)[0])


def _refuse_xqa_heads(launch: Launch, widest: int) -> None:
    _, heads, size = launch.q.shape
    refuse_unless(size <= widest and size % 16 == 0, "Invalid head_dim", ValueError)
    light = launch.max_queries == 1 and heads // launch.k.shape[2] <= WIDE_HEAD_GROUP
    refuse_unless(size <= 256 or light, "head_dim > 256 takes one query, few heads", ValueError)


def _require_cubin(launch: Launch, head_sizes: tuple[int, ...]) -> None:
    """Refuses a shape for which trtllm-gen ships no compiled kernel."""
    _, heads, size = launch.q.shape
    page_size, kv_heads = launch.k.shape[1:3]
    shipped = size in head_sizes and (page_size < 128 or heads > kv_heads)
    refuse_unless(shipped, "Missing TRTLLM-GEN kernel")


@as_kernel
def _unpack(mask: Tensor, lengths: Tensor, visible: Tensor) -> None:
    """Writes XQA's mask into `visible`. It has a bit for each pair of a row's queries.

    The kernel ignores the tensor's shape, and reads whole 32-bit words for one query after another.
    It masks nothing in a row with fewer keys than queries, where an unsigned difference wraps.
    """
    rows, width, _ = visible.shape
    packed = mask.contiguous().view(torch.uint8).flatten().int()
    bits = (packed[:, None] >> torch.arange(8, device=mask.device) & 1).flatten()
    if (needed := rows * width * (width + -width % 32)) > len(bits):
        message = f"XQA reads {needed} entries of a mask that has {len(bits)}"
        raise Violation("bounds", "mask too short", message)
    bits = bits[:needed].view(rows, width, -1).bool()
    visible.fill_(True)
    for row, length in enumerate(lengths.tolist()):
        if width <= length <= visible.shape[2]:
            visible[row, :, length - width : length] = bits[row, :, :width]


def batch_context(architecture: Architecture, **arguments: Any) -> Tensor:
    refuse_unless(architecture == Architecture.BLACKWELL, "Unsupported architecture")
    launch = _checked_launch(arguments)
    _require_cubin(launch, (*TRTLLM_GEN_HEAD_SIZES, 80))
    is_causal_or_dense = launch.right is not None or launch.left is None
    refuse_unless(is_causal_or_dense, "a window needs a causal mask", ValueError)
    return written_to(arguments.get("out"), emulate(launch)[0])


def _checked_launch(arguments: dict[str, Any]) -> Launch:
    not_modelled("TRT-LLM", _MODELLED, **arguments)
    launch = launch_of(**arguments)
    page_size = launch.k.shape[1]
    refuse_unless(page_size in PAGE_SIZES, f"Invalid page_size: {page_size}", ValueError)
    # The kernels do not check these, and would read the memory as another type or shape.
    int32 = launch.table.dtype == launch.lengths.dtype == torch.int32
    refuse_unless(int32, "indices must be int32")
    refuse_unless(launch.sinks is None or launch.sinks.dtype == torch.float32, "sinks must be fp32")
    rows = len(launch.starts) - 1
    sizes = f"{len(launch.table)} tables, {len(launch.lengths)} lengths and {rows} requests"
    refuse_unless(
        len(launch.table) == len(launch.lengths) == rows, f"batch sizes must be equal: {sizes}"
    )
    refuse_unless(arguments.get("batch_size", rows) == rows, "batch_size must count the rows")
    refuse_unless(launch.k.shape == launch.v.shape, "K and V caches must have one shape")
    readable = (launch.q.dtype, torch.float8_e4m3fn)
    refuse_unless(launch.k.dtype in readable, "the cache must have the query's dtype, or be e4m3")
    return launch


@as_kernel
def fused_fp8_qkv_kv_cache(
    q: Tensor | None,
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    cache_loc: Tensor,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
) -> Tensor | None:
    """Stores K and V in an FP8 cache, and casts Q if one is given."""
    refuse_unless(cache_loc.is_contiguous(), "Tensor is not contiguous as expected")
    refuse_unless(len(cache_loc) == len(k), "fused_fp8_qkv_kv_cache takes one slot for each row")
    fp8 = torch.float8_e4m3fn
    for values, cache, scale in ((k, k_cache, k_scale), (v, v_cache, v_scale)):
        scaled = values.float().flatten(1) / (1.0 if scale is None else scale)
        cache.view(torch.uint8).flatten(1)[cache_loc] = scaled.to(fp8).view(torch.uint8)
    return None if q is None else q.flatten(1).to(fp8)
