"""Stand-ins for FlashMLA on Hopper: dense and sparse decode, and sparse prefill."""

import dataclasses

import torch
from torch import Tensor

from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.faults import Violation
from specdiff.harness.kernels.launch import Launch, not_modelled, refuse_unless, whole_rows
from specdiff.harness.kernels.taps import emulate

KERNEL = "FlashMLA"
PAGE, HEAD_TILE, MULTIPROCESSORS = 64, 64, 132
# A row of the sparse FP8 cache: the latent, a float32 scale for each block of it, and the rope.
_LATENT, _BLOCK, _SCALES_END = 512, 128, 528


def get_mla_metadata(
    cache_seqlens: Tensor,
    num_q_tokens_per_head_k: int,
    num_heads_k: int,
    num_heads_q: int | None = None,
    is_fp8_kvcache: bool = False,
    topk: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The plan of splits. Here both its parts only remember how many pages were planned for."""
    refuse_unless(cache_seqlens.dtype == torch.int32, "seqlens_k must have dtype int32")
    if topk:  # The kernel divides by the number of queries in a row.
        rows = num_q_tokens_per_head_k * num_heads_k
        refuse_unless(num_heads_q and rows >= num_heads_q, "a sparse plan needs a query a row")
    pages = _pages(cache_seqlens, topk)
    splits = torch.nn.functional.pad(pages.cumsum(0), (1, 0)).int()
    parts = max(1, MULTIPROCESSORS // -(-num_q_tokens_per_head_k // HEAD_TILE))
    return splits[-1:].repeat(parts, 8), splits


def _pages(lengths: Tensor, topk: int | None) -> Tensor:
    return ((torch.full_like(lengths, topk) if topk else lengths) + PAGE - 1) // PAGE


@as_kernel
def _check_plan(parts: Tensor, splits: Tensor, lengths: Tensor, topk: int | None) -> None:
    refuse_unless(len(splits) == len(lengths) + 1, "num_splits must have shape (batch_size + 1)")
    pages = _pages(lengths, topk)
    if not torch.equal(splits.diff(), pages) or (parts != pages.sum()).any():
        message = f"{KERNEL} runs rows of {pages.tolist()[:8]} pages on a plan for other lengths"
        raise Violation("bounds", "stale plan", message)


def launch_of(
    q: Tensor,
    k_cache: Tensor,
    block_table: Tensor,
    cache_seqlens: Tensor,
    head_dim_v: int,
    softmax_scale: float,
    causal: bool = False,
    indices: Tensor | None = None,
    **_others: object,
) -> Launch | None:
    """A dense decode's launch. q: [rows, queries a row, heads, d]."""
    if indices is not None:
        return None
    return Launch(
        *(KERNEL, q.flatten(0, 1), k_cache, k_cache[..., :head_dim_v]),
        table=whole_rows(block_table),
        lengths=cache_seqlens,
        query_starts=None,
        max_queries=q.shape[1],
        scale=softmax_scale,
        out_dtype=torch.bfloat16 if q.element_size() == 1 else q.dtype,
        right=0 if causal else None,
    )


def flash_mla_with_kvcache(
    *,
    q: Tensor,
    k_cache: Tensor,
    block_table: Tensor,
    cache_seqlens: Tensor,
    head_dim_v: int,
    tile_scheduler_metadata: Tensor,
    num_splits: Tensor,
    softmax_scale: float,
    causal: bool = False,
    descale_q: Tensor | None = None,
    descale_k: Tensor | None = None,
    indices: Tensor | None = None,
    **others: object,
) -> tuple[Tensor, None]:
    not_modelled(KERNEL, ("is_fp8_kvcache", "kv_format"), **others)
    refuse_unless(k_cache.shape[1] == PAGE, "Currently page_block_size must be 64")
    refuse_unless(cache_seqlens.dtype == torch.int32, "seqlens_k must have dtype int32")
    refuse_unless(len(q) == len(cache_seqlens), "seqlens_k must have shape (batch_size)")
    topk = None if indices is None else indices.shape[-1]
    _check_plan(tile_scheduler_metadata, num_splits, cache_seqlens, topk)
    if indices is not None:
        latents = unpacked_latents(k_cache.flatten(0, 2))
        output = _attend_to(q.flatten(0, 1), latents, indices.flatten(0, 1), softmax_scale)
        return output.unflatten(0, q.shape[:2]), None
    refuse_unless(q.dtype == k_cache.dtype, "query and key must have the same dtype")
    launch = launch_of(q, k_cache, block_table, cache_seqlens, head_dim_v, softmax_scale, causal)
    assert launch
    if descale_q is not None and descale_k is not None:
        scores, values = (d.expand(len(q), 1) for d in (descale_q * descale_k, descale_k))
        launch = dataclasses.replace(launch, k_descale=scores, v_descale=values)
    return emulate(launch)[0].unflatten(0, q.shape[:2]), None


def flash_mla_sparse_fwd(
    *,
    q: Tensor,
    kv: Tensor,
    indices: Tensor,
    sm_scale: float,
    d_v: int,
    topk_length: Tensor | None = None,
    **others: object,
) -> tuple[Tensor, None, None]:
    """q: [queries, heads, d]. kv: [slots, 1, d]. indices: [queries, 1, topk]."""
    not_modelled(KERNEL, **others, d_v=d_v != _LATENT)
    refuse_unless(q.dtype == kv.dtype == torch.bfloat16, "q and kv must have dtype bfloat16")
    refuse_unless(indices.shape[-1] % 128 == 0, "topk must be a multiple of 128")
    slots = indices[:, 0]
    if topk_length is not None:
        within = torch.arange(slots.shape[1], device=q.device) < topk_length[:, None]
        slots = slots.where(within, -1)
    return _attend_to(q, kv[:, 0], slots, sm_scale), None, None


def unpacked_latents(rows: Tensor) -> Tensor:
    """[slots, 576] in bfloat16, from the rows of the sparse FP8 cache."""
    rows = rows.view(torch.uint8)
    blocks = rows[:, :_LATENT].view(torch.float8_e4m3fn).float().unflatten(1, (-1, _BLOCK))
    latent = blocks * rows[:, _LATENT:_SCALES_END].view(torch.float32)[..., None]
    return torch.cat([latent.flatten(1).bfloat16(), rows[:, _SCALES_END:].view(torch.bfloat16)], 1)


@as_kernel
def _attend_to(q: Tensor, latents: Tensor, slots: Tensor, scale: float) -> Tensor:
    """Each query attends to its row of `slots`. One outside the cache is left out."""
    refuse_unless(q.shape[1] % HEAD_TILE == 0, "the number of heads must be a multiple of 64")
    refuse_unless(len(q) == len(slots), "indices must have a row for each query")
    valid, cache = (slots >= 0) & (slots < len(latents)), latents[:, None, None]
    # SGLang pads Q with heads of zeros, which all have one answer.
    heads = min(
        q.shape[1], 1 + max((q != 0).any(2).any(0).nonzero()[:, 0].tolist(), default=-1) + 1
    )
    launch = Launch(
        *(KERNEL, q[:, :heads], cache, cache[..., :_LATENT], slots * valid),
        lengths=slots.new_full((len(q),), slots.shape[1]),
        query_starts=None,
        max_queries=1,
        scale=scale,
        out_dtype=q.dtype,
        mask=valid[:, None],
    )
    return emulate(launch)[0][:, torch.arange(q.shape[1]).clamp(max=heads - 1)]


def scaled_fp8_quant(values: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    largest = torch.finfo(torch.float8_e4m3fn).max
    return (values / scale).clamp(-largest, largest).to(torch.float8_e4m3fn), scale
