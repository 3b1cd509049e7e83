"""A stand-in for FA2's `flash_attn_varlen_func`, called with a block table."""

from typing import Any

from torch import Tensor

from specdiff.harness.kernels.launch import Launch, not_modelled, refuse_unless
from specdiff.harness.kernels.taps import emulate

PAGE_MULTIPLE = 256


def launch_of(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    block_table: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    softmax_scale: float,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    **others: object,
) -> Launch:
    not_modelled("FA2", **others)
    left, right = (None if side < 0 else side for side in window_size)
    return Launch(
        *("FA2", q, k, v, block_table, cu_seqlens_k.diff(), cu_seqlens_q, max_seqlen_q),
        scale=softmax_scale,
        out_dtype=q.dtype,
        left=left,
        right=0 if causal else right,
        softcap=softcap,
    )


def flash_attn_varlen_func(*args: Any, **kwargs: Any) -> Tensor:
    launch = launch_of(*args, **kwargs)
    refuse_unless(launch.k.shape[1] % PAGE_MULTIPLE == 0, "block size must be divisible by 256")
    refuse_unless(launch.k.shape == launch.v.shape, "v must have the shape of k")
    return emulate(launch)[0]
