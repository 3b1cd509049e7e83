"""A stand-in for FA4's `flash_attn_varlen_func`, with a page table or with packed keys."""

import inspect
from functools import partial
from typing import Any

import torch
from torch import Tensor

from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.kernels.launch import Launch, not_modelled, refuse_unless, written_to
from specdiff.harness.kernels.ragged import packed
from specdiff.harness.kernels.taps import emulate

# The threads that load pages on Hopper; each must get at least one key of a tile.
HOPPER_LOADER_THREADS = 128


def launch_of(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    qv: Tensor | None = None,
    cu_seqlens_q: Tensor | None = None,
    cu_seqlens_k: Tensor | None = None,
    seqused_k: Tensor | None = None,
    max_seqlen_k: int | None = None,
    max_seqlen_q: int = 1,
    page_table: Tensor | None = None,
    softmax_scale: float = 1.0,
    causal: bool = False,
    softcap: float | None = None,
    window_size: tuple[int | None, int | None] = (None, None),
    learnable_sink: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    **_others: object,
) -> Launch | None:
    if page_table is None and cu_seqlens_k is not None:
        k, v, page_table, seqused_k = packed("FA4", k, v, cu_seqlens_k, max_seqlen_k)
    if page_table is None or seqused_k is None:
        return None
    if cu_seqlens_q is None:  # Rows of one length: [batch, queries, heads, dim].
        q, max_seqlen_q, qv = q.flatten(0, 1), q.shape[1], None if qv is None else qv.flatten(0, 1)
    left, right = window_size
    return Launch(
        *("FA4", q, k, v, page_table, seqused_k, cu_seqlens_q, max_seqlen_q),
        scale=softmax_scale,
        out_dtype=torch.bfloat16 if q.element_size() == 1 else q.dtype,
        left=left,
        right=0 if causal else right,
        softcap=softcap or 0.0,
        sinks=learnable_sink,
        qv=qv,
        k_descale=k_descale,
        v_descale=v_descale,
    )


_require = partial(refuse_unless, error=AssertionError)
_MODELLED = {*inspect.signature(launch_of).parameters, "num_splits", "pack_gqa"}


def flash_attn_varlen_func(
    architecture: Architecture,
    *,
    loads_small_tiles: bool = False,
    wide_heads: bool = False,
    casts_fp8: bool = False,
    pages_on_sm120: bool = False,
    return_lse: bool = False,
    out: Tensor | None = None,
    **arguments: Any,
) -> tuple[Tensor, Tensor | None]:
    """Emulates the call. The flags say what this copy of FA4 can do that older ones cannot."""
    launch = launch_of(**arguments)
    not_modelled("FA4", _MODELLED, **arguments, unpaged_calls=launch is None)
    assert launch is not None
    paged = arguments.get("page_table") is not None
    _refuse(launch, architecture)
    _refuse_dtypes(launch, architecture, casts_fp8, paged)
    _refuse_heads(launch, architecture, wide_heads, paged)
    if paged:
        _require(pages_on_sm120 or architecture != Architecture.SM120, "no paged KV on SM 12.0")
    if paged and architecture == Architecture.HOPPER and not loads_small_tiles:
        tile = _hopper_key_tile(launch)
        loads = tile >= HOPPER_LOADER_THREADS or launch.k.shape[1] == tile
        message = "Expected size in shape to be strictly positive, but got 0"
        refuse_unless(loads, message, ValueError)
    output, lse = emulate(launch)
    if (q := arguments["q"]).dim() == 4:
        output, lse = output.unflatten(0, q.shape[:2]), lse.unflatten(1, q.shape[:2]).movedim(0, 1)
    return written_to(out, output), lse if return_lse else None


def _refuse(launch: Launch, architecture: Architecture) -> None:
    q, k, v = launch.q, launch.k, launch.v
    blackwell = architecture == Architecture.BLACKWELL
    for name in ("table", "lengths", "starts"):
        _require(getattr(launch, name).dtype == torch.int32, f"{name} must be int32")
    rows = len(launch.lengths)
    _require(len(launch.table) == rows == len(launch.starts) - 1, "batch sizes differ")
    _require(k.shape == (*v.shape[:3], q.shape[2]), "k and v must have the same pages")
    _require(q.shape[1] % k.shape[2] == 0, "num_head must be divisible by num_head_kv")
    _require(launch.sinks is None or launch.sinks.dtype == torch.bfloat16, "sinks must be bfloat16")
    _require(launch.sinks is None or launch.sinks.shape == q.shape[1:2], "a head has one sink")
    for descale in (d for d in (launch.k_descale, launch.v_descale) if d is not None):
        _require(descale.shape == (rows, k.shape[2]), "k_descale must have shape (batch, heads)")
        _require(v.element_size() == 1, "descales are only for FP8 inputs")
        # FA4 calls contiguous() first, which leaves the stride of a lone element as it is.
        if descale.is_contiguous() and (stride := descale.stride(1)) != 1:
            raise RuntimeError(f"Expected strides[leading_dim] == 1, but got {stride}.")
    if launch.qv is not None:
        _require(blackwell, "only support Blackwell arch with qv")
        _require((q.shape[2], v.shape[3]) == (64, 512), "qv needs head sizes of 64 and 512")
        extras = (launch.left, launch.sinks, launch.k_descale, launch.softcap or None)
        _require(all(x is None for x in extras), "qv takes no window, sinks, descale or softcap")


def _refuse_dtypes(
    launch: Launch, architecture: Architecture, casts_fp8: bool, paged: bool
) -> None:
    q, k, v = launch.q, launch.k, launch.v
    if casts_fp8 and architecture == Architecture.HOPPER and q.element_size() > v.element_size():
        e4m3 = k.dtype == v.dtype == torch.float8_e4m3fn
        wide = k.shape[3] == v.shape[3] in (256, 512)
        message = "FA4 on SM90 casts only a paged e4m3 cache with heads of 256 or 512"
        refuse_unless(paged and e4m3 and wide, message, NotImplementedError)
        return
    _require(q.dtype == k.dtype == v.dtype, f"q.dtype {q.dtype} != k.dtype {k.dtype}")
    blackwell = architecture == Architecture.BLACKWELL
    _require(blackwell or q.element_size() == 2, "FP8 is only supported on SM100")


def _refuse_heads(
    launch: Launch, architecture: Architecture, wide_heads: bool, paged: bool
) -> None:
    sizes = (launch.q.shape[2], launch.v.shape[3])
    unsupported = f"(head_dim, head_dim_v)={sizes} is not supported on {architecture}"
    _require(all(size * launch.v.element_size() % 16 == 0 for size in sizes), unsupported)
    if architecture == Architecture.HOPPER:
        _require(max(sizes) <= 256 or (wide_heads and sizes == (512, 512)), unsupported)
    elif architecture == Architecture.SM120:
        refuse_unless(max(sizes) <= 256, "the tiles exceed SM120's shared memory", ValueError)
    elif sizes == (256, 256):
        plain = not (paged or launch.softcap) and launch.sinks is None
        _require(plain, "SM100 with head_dim=256 takes no seqused_k, softcap or sinks")
    else:
        _require(max(sizes) <= 128 or sizes == (192, 128) or launch.qv is not None, unsupported)


def _hopper_key_tile(launch: Launch) -> int:
    dim, local = launch.q.shape[2], launch.left is not None
    if dim <= 128:
        return 128
    if dim <= 192:
        return 96 if local else 128 if launch.v.shape[3] <= 128 else 112
    return 64 if local else 80
