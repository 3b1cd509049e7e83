"""Stand-ins for FA3, as `sgl_kernel.flash_attn` exposes it."""

import inspect
from typing import Any

import torch
from torch import Tensor

from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.faults import Violation
from specdiff.harness.kernels.launch import (
    Launch,
    not_modelled,
    refuse_unless,
    whole_rows,
    written_to,
)
from specdiff.harness.kernels.ragged import packed
from specdiff.harness.kernels.taps import emulate

# SGLang passes these by position.
_POSITIONAL = (
    *("q", "k_cache", "v_cache", "k", "v", "qv", "rotary_cos", "rotary_sin", "cache_seqlens"),
    *("cache_batch_idx", "cache_leftpad", "page_table", "cu_seqlens_q", "cu_seqlens_k_new"),
    *("max_seqlen_q", "rotary_seqlens", "q_descale", "k_descale", "v_descale", "softmax_scale"),
    *("causal", "window_size", "attention_chunk", "softcap", "rotary_interleaved"),
    *("scheduler_metadata", "num_splits", "pack_gqa", "sm_margin", "return_softmax_lse", "sinks"),
)
# Arguments that change how the kernel works, not what it computes. It reads cu_seqlens_k_new
# only when it is given keys to append.
_WITHOUT_EFFECT = ("cu_seqlens_k_new", "rotary_interleaved", "num_splits", "pack_gqa", "sm_margin")
_DTYPES = (torch.float16, torch.bfloat16, torch.float8_e4m3fn)


def _named(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(_POSITIONAL, args, strict=False)) | kwargs


def _launch(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    cache_seqlens: Tensor,
    page_table: Tensor,
    cu_seqlens_q: Tensor,
    max_seqlen_q: int,
    softmax_scale: float,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    qv: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    sinks: Tensor | None = None,
    **_others: object,
) -> Launch:
    left, right = (None if side < 0 else side for side in window_size)
    return Launch(
        *("FA3", q, k_cache, v_cache, whole_rows(page_table), cache_seqlens, cu_seqlens_q),
        max_queries=max_seqlen_q,
        scale=softmax_scale,
        out_dtype=torch.bfloat16 if q.element_size() == 1 else q.dtype,
        left=left,
        right=0 if causal else right,
        softcap=softcap,
        sinks=sinks,
        qv=qv,
        k_descale=k_descale,
        v_descale=v_descale,
    )


_MODELLED = {*inspect.signature(_launch).parameters, *_WITHOUT_EFFECT}


def launch_of(*args: Any, **kwargs: Any) -> Launch | None:
    named = _named(args, kwargs)
    paged = all(named.get(name) is not None for name in ("page_table", "cu_seqlens_q"))
    return _launch(**named) if paged else None


def flash_attn_varlen_func(
    *, k: Tensor, v: Tensor, cu_seqlens_k: Tensor, max_seqlen_k: int, **others: Any
) -> Tensor | tuple[Tensor, Tensor]:
    names = ("k_cache", "v_cache", "page_table", "cache_seqlens")
    keys = dict(zip(names, packed("FA3", k, v, cu_seqlens_k, max_seqlen_k), strict=True))
    not_modelled("FA3", paged_varlen_calls=others.pop("page_table", None))
    return flash_attn_with_kvcache(**keys, **others)


def flash_attn_with_kvcache(*args: Any, **kwargs: Any) -> Tensor | tuple[Tensor, Tensor]:
    named = _named(args, kwargs)
    wants_lse, schedule = named.pop("return_softmax_lse", 0), named.pop("scheduler_metadata", None)
    given = named.pop("out", None)
    batched = named["q"].dim() == 4 or named.get("cu_seqlens_q") is not None
    refuse_unless(batched, "without cu_seqlens_q, q must have four dimensions", IndexError)
    launch = launch_of(**named)
    not_modelled("FA3", _MODELLED, **named, unpaged_calls=launch is None)
    assert launch is not None
    _refuse(launch)
    typed = given is None or given.dtype == launch.out_dtype
    refuse_unless(typed, "the output must have the inputs' dtype, or for FP8 input dtype BF16")
    if schedule is not None:
        _check_schedule(schedule, launch.lengths)
    out, lse = emulate(launch)
    out = written_to(given, out)
    return (out, _without_empty_rows(lse, launch)) if wants_lse else out


@as_kernel
def _without_empty_rows(lse: Tensor, launch: Launch) -> Tensor:
    """Sets the log-sum-exp of rows without keys to -inf, as FA3 does even with a sink."""
    empty = (launch.lengths == 0).repeat_interleave(launch.starts.diff())
    padded = torch.nn.functional.pad(empty, (0, len(launch.q) - len(empty)))
    return lse.masked_fill(padded, -torch.inf)


def _refuse(launch: Launch) -> None:
    q, k, v, rows = launch.q, launch.k, launch.v, len(launch.starts) - 1
    refuse_unless(q.dtype in _DTYPES, "FA3 takes only fp16, bf16 and fp8_e4m3")
    refuse_unless(q.dtype == k.dtype == v.dtype, "query, key and value must have the same dtype")
    for name in ("table", "lengths", "starts"):
        refuse_unless(getattr(launch, name).dtype == torch.int32, f"{name} must have dtype int32")
    # The wrapper calls contiguous() first, which leaves the stride of a single column as it is.
    strided_column = launch.table.stride(-1) != 1 and launch.table.is_contiguous()
    refuse_unless(not strided_column, "page_table must have contiguous last dimension")
    refuse_unless(len(launch.table) == len(launch.lengths) == rows, "batch sizes must be equal")
    refuse_unless(k.shape[:3] == v.shape[:3], "v must have shape (num_pages, page_size, heads, dv)")
    refuse_unless(q.shape[2] == k.shape[3] <= 256, "k must have q's head size, at most 256")
    refuse_unless(q.shape[1] % k.shape[2] == 0, "key heads must divide query heads")
    dim, value_dim = q.shape[2], v.shape[3]
    aligned = all(size * q.element_size() % 16 == 0 for size in (dim, value_dim))
    refuse_unless(aligned, "head sizes must be multiples of 16 bytes")
    dense = k.stride(-1) == v.stride(-1) == 1
    refuse_unless(dense, "k and v must be contiguous in a head", AssertionError)
    if (qv := launch.qv) is not None:
        refuse_unless(dim <= 64 and value_dim >= 256, "q_v needs K up to 64 and V from 256")
        refuse_unless(qv.dtype == q.dtype and q.element_size() == 2, "q_v must be 16-bit, as q")
        refuse_unless(qv.shape == (*q.shape[:2], value_dim), "q_v must have V's head size")
    if dim != value_dim:
        built = (128 < dim <= 192 and 96 < value_dim <= 128) or (dim <= 64 and value_dim <= 512)
        message = "V headdim differs from Q/K headdim in a way that FA3 has no kernel for"
        refuse_unless(built, message)
        sixteen_bits = q.element_size() == 2
        refuse_unless(value_dim <= 256 or sixteen_bits, "V headdim > 256 requires fp16 and bf16")
    if launch.sinks is not None:
        refuse_unless(launch.sinks.dtype == torch.bfloat16, "sinks must have dtype bfloat16")
        refuse_unless(launch.sinks.shape == q.shape[1:2], "sinks must have shape (num_heads)")
    for descale in (launch.k_descale, launch.v_descale):
        fits = descale is None or descale.shape == (rows, k.shape[2])
        refuse_unless(fits, "k_descale must have shape (batch_size, num_heads_k)")


def get_scheduler_metadata(*, batch_size: int, cache_seqlens: Tensor, **_hints: object) -> Tensor:
    """A stand-in schedule that records the lengths, so that a stale one can be detected."""
    schedule = cache_seqlens.new_zeros(_schedule_size(batch_size))
    schedule[1 : 1 + batch_size] = cache_seqlens
    return schedule


def _schedule_size(rows: int) -> int:
    return 1 + 4 * (rows + -rows % 4)


@as_kernel
def _check_schedule(schedule: Tensor, lengths: Tensor) -> None:
    refuse_unless(len(schedule) == _schedule_size(len(lengths)), "the schedule has the wrong size")
    planned = schedule[1 : 1 + len(lengths)]
    if not torch.equal(planned, lengths):
        message = f"FA3 got a schedule made for lengths {planned.tolist()}, not {lengths.tolist()}"
        raise Violation("bounds", "stale schedule", message)


@as_kernel
def merge_state_v2(
    v_a: Tensor, s_a: Tensor, v_b: Tensor, s_b: Tensor, *outputs: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Merges two partial attentions; the log-sum-exps are [queries, heads]."""
    refuse_unless(v_a.shape == v_b.shape, "the two outputs must have one shape")
    refuse_unless(s_a.shape == s_b.shape == v_a.shape[:2], "the two sums must be [tokens, heads]")
    refuse_unless(all(t.is_contiguous() for t in (v_a, s_a, v_b, s_b)), "inputs must be contiguous")
    total = torch.logaddexp(s_a, s_b)
    merged = v_a * (s_a - total).exp()[..., None] + v_b * (s_b - total).exp()[..., None]
    for output, value in zip(outputs, (merged, total), strict=False):
        if output is not None:
            output.copy_(value)
    return merged.to(v_a.dtype), total
