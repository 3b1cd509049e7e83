"""A stand-in for TRT-LLM's FMHAv2, FlashInfer's paged prefill on Hopper and SM120."""

import inspect
from functools import partial
from typing import Any

import torch
from torch import Tensor

from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.faults import Violation
from specdiff.harness.kernels.head_sizes import FMHA_V2_HEAD_SIZES
from specdiff.harness.kernels.launch import Launch, not_modelled, refuse_unless, written_to
from specdiff.harness.kernels.taps import emulate

KERNEL = "TRT-LLM"
# Q, and either one tensor of [pages, K or V, ...] or the two caches.
Inputs = tuple[Tensor, Tensor | tuple[Tensor, Tensor]]


def launch_of(
    qkv: Inputs,
    *,
    input_layout: str,
    block_tables: Tensor,
    cum_seq_lens_q: Tensor,
    cum_seq_lens_kv: Tensor,
    max_q_len: int,
    bmm1_scale: float,
    bmm2_scale: float,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    mask_mode: str = "causal",
    window_left: int = -1,
    sinks: Tensor | None = None,
    logits_soft_cap_scale: float | None = None,
    **_others: object,
) -> Launch:
    """Describes the call. Lengths come from the offsets: the kernel never reads `seq_lens`."""
    q, cache = qkv
    k, v = cache if isinstance(cache, tuple) else cache.unbind(1)
    if input_layout == "Q_PAGED_KV_HND":
        k, v = k.transpose(1, 2), v.transpose(1, 2)
    table = block_tables[:, 0] if block_tables.dim() == 3 else block_tables
    return Launch(
        *(KERNEL, q, k, v, table, cum_seq_lens_kv.diff(), cum_seq_lens_q, max_q_len),
        scale=bmm1_scale,
        out_dtype=(out_dtype or q.dtype) if out is None else out.dtype,
        left=window_left if window_left > 0 else None,
        right=None if mask_mode == "padding" else 0,
        softcap=logits_soft_cap_scale or 0.0,
        sinks=sinks,
        out_scale=bmm2_scale,
    )


_require = partial(refuse_unless, error=ValueError)
_MODELLED = {
    *inspect.signature(launch_of).parameters,
    *("workspace_buffer", "seq_lens", "max_kv_len", "batch_size"),
}


def prefill(architecture: Architecture, qkv: Inputs, **arguments: Any) -> Tensor:
    unpaged = not arguments["input_layout"].startswith("Q_PAGED_KV")
    other_mask = arguments.get("mask_mode", "causal") not in ("causal", "padding")
    not_modelled("FMHAv2", _MODELLED, **arguments, unpaged_calls=unpaged, other_masks=other_mask)
    tables = arguments["block_tables"]
    _require(tables.dtype == torch.int32, "block_tables must be int32")
    _require(len(tables) == arguments["batch_size"], "block_tables must have batch_size rows")
    if isinstance(qkv[1], tuple):
        _check_separate_caches(*qkv[1], tables)
    else:
        _require(tables.dim() == 2, "a stacked cache takes one table for K and V")
    launch = launch_of(qkv, **arguments)
    windowed = arguments.get("window_left", -1) >= 0
    _require(launch.right == 0 or not windowed, "a window needs a causal mask")
    _refuse(launch, architecture)
    return written_to(arguments.get("out"), emulate(launch)[0])


def _check_separate_caches(k: Tensor, v: Tensor, tables: Tensor) -> None:
    """Checks that V's table follows from K's, since the kernel finds V from K's address."""
    _require(tables.dim() == 3 and tables.shape[1] == 2, "separate caches take a table each")
    _require((k.shape, k.dtype) == (v.shape, v.dtype), "K and V caches must have one shape")
    _require(k.is_contiguous() and v.is_contiguous(), "the caches must be contiguous")
    pages, rest = divmod(v.data_ptr() - k.data_ptr(), k[0].nbytes)
    _require(pages > 0 and not rest, "V must lie whole pages after K")
    if not torch.equal(tables[:, 0] + pages, tables[:, 1]):
        message = f"{KERNEL} has a table for V that is not K's, moved by {pages} pages"
        raise Violation("bounds", "V on other pages than K", message)


def _refuse(launch: Launch, architecture: Architecture) -> None:
    q = launch.q
    fp8_on_sm120 = q.element_size() == 1 and architecture == Architecture.SM120
    _require(not fp8_on_sm120, "FMHAv2 takes no FP8 on SM120")
    sizes = FMHA_V2_HEAD_SIZES.get(architecture, ())
    refuse_unless(q.shape[2] in sizes, f"FMHAv2 has no kernel for heads of {q.shape[2]}")
    # The kernel does not check these, and would read the memory as another type or shape.
    refuse_unless(q.dtype == launch.k.dtype, "the query and the cache must have one dtype")
    refuse_unless(q.is_contiguous(), "the query must be contiguous")
    refuse_unless(launch.starts.dtype == launch.lengths.dtype == torch.int32, "offsets are int32")
    refuse_unless(launch.sinks is None or launch.sinks.dtype == torch.float32, "sinks must be fp32")
