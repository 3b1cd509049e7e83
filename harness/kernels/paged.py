"""What a paged attention kernel computes. It shares no masking code with the reference.

Indices and masks are worked out in NumPy, whose calls cost a fraction of torch's.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from specdiff.harness.kernels.launch import Launch

BLOCK_ELEMENTS = 1 << 21
LEAST_EXPONENT = -60.0


def paged_attention(launch: Launch, *, compute: bool = True) -> tuple[Tensor, Tensor]:
    """The output [queries, heads, d] and the log-sum-exp [heads, queries], in natural log.

    A query with no keys gets zeros and -inf; one that belongs to no row gets NaN, as all do
    without `compute`.
    """
    total, heads = launch.q.shape[:2]
    out = launch.q.new_full((total, heads, launch.v.shape[-1]), torch.nan, dtype=launch.out_dtype)
    lse = out.new_full((heads, total), torch.nan, dtype=torch.float32)
    if compute:
        longest = max([1, *launch.lengths.tolist()])
        per_row = longest * max(launch.v.shape[2] * launch.v.shape[3], launch.max_queries * heads)
        step = max(1, BLOCK_ELEMENTS // per_row)
        for first in range(0, len(launch.lengths), step):
            _attend_rows(launch, slice(first, first + step), out, lse)
    return out, lse


def _bits(tensor: Tensor) -> Tensor:
    """Views FP8, which torch cannot index, as bytes."""
    return tensor.view(torch.uint8) if tensor.element_size() == 1 else tensor


def _on(device: torch.device, array: NDArray[Any]) -> Tensor:
    return torch.from_numpy(array).to(device)


def _take(tensor: Tensor, index: NDArray[Any]) -> Tensor:
    """`tensor[index]`, copied a whole row at a time."""
    taken = _bits(tensor).index_select(0, _on(tensor.device, index.ravel()))
    return taken.view(tensor.dtype).view(*index.shape, *tensor.shape[1:])


def _gather(cache: Tensor, pages: NDArray[Any], offsets: NDArray[Any]) -> Tensor:
    """Gathers keys as [rows, kv_heads, keys, d], an order that needs no further copy."""
    page_size = cache.shape[1]
    if page_size == 1 or cache.stride(0) == page_size * cache.stride(1):
        keys = _take(cache.flatten(0, 1), pages * page_size + offsets)
    else:
        keys = _bits(cache)[_on(cache.device, pages), _on(cache.device, offsets)].view(cache.dtype)
    return keys.transpose(1, 2).to(torch.float32, memory_format=torch.contiguous_format)


def _attend_rows(launch: Launch, rows: slice, out: Tensor, lse: Tensor) -> None:
    device, page_size, kv_heads = out.device, launch.v.shape[1], launch.v.shape[2]
    lengths = np.array(launch.lengths.tolist())[rows, None]
    edges = np.array(launch.starts.tolist())[:, None]
    starts, counts = edges[:-1][rows], (edges[1:] - edges[:-1])[rows]
    key = np.arange(max(1, lengths.max()))
    present = key < lengths
    pages = launch.table.numpy(force=True)[rows, key // page_size].astype(np.int64) * present
    k, v = (_gather(cache, pages, key % page_size) for cache in (launch.k, launch.v))

    most = counts.max()
    block = max(1, BLOCK_ELEMENTS // (present.size * out.shape[1]))
    for first in range(0, most, block):
        query = np.arange(first, min(first + block, most))
        real = query < counts
        index = (starts + query) * real
        own_key = (query + lengths - counts)[:, :, None]
        allowed = present[:, None, :].repeat(len(query), 1)
        if launch.left is not None:
            allowed &= key >= own_key - launch.left
        if launch.right is not None:
            allowed &= key <= own_key + launch.right
        if launch.mask is not None:
            allowed &= launch.mask[rows, first : first + len(query), : len(key)].numpy(force=True)

        scores = _products(_take(launch.q, index).float() * launch.scale, k)
        if launch.qv is not None:
            scores += _products(_take(launch.qv, index).float() * launch.scale, v)
        if launch.k_descale is not None:
            scores *= launch.k_descale[rows, :, None, None, None]
        if launch.softcap:
            scores = scores.div_(launch.softcap).tanh_().mul_(launch.softcap)
        # Only the keys that some query must not see need masking: few, in a long causal row.
        edge = allowed.all((0, 1)).cumprod().sum()
        hidden, maskable = _on(device, ~allowed[:, None, None, :, edge:]), scores[..., edge:]
        maskable.masked_fill_(hidden, -torch.inf)
        top = scores.amax(-1, keepdim=True)
        # A CPU is many times slower on exponentials that underflow.
        weights = scores.sub_(top.nan_to_num(neginf=0)).clamp_min_(LEAST_EXPONENT).exp_()
        maskable.mul_(~hidden)
        total = top + weights.sum(-1, keepdim=True).log()
        if launch.sinks is not None:
            total = torch.logaddexp(total, launch.sinks.float().view(1, kv_heads, -1, 1, 1))
        values = (weights.flatten(2, 3) @ v).view(*weights.shape[:4], -1)
        values *= (top - total.nan_to_num(neginf=0)).exp() * launch.out_scale
        if launch.v_descale is not None:
            values *= launch.v_descale[rows, :, None, None, None]
        row, column, place = (_on(device, part) for part in (*real.nonzero(), index[real]))
        _bits(out)[place] = _bits(values.flatten(1, 2)[row, :, column].to(out.dtype))
        lse.T[place] = total.flatten(1, 2)[row, :, column, 0]


def _products(queries: Tensor, keys: Tensor) -> Tensor:
    """The dot products, as [rows, kv_heads, group, queries, keys]."""
    grouped = torch.unflatten(queries, 2, (keys.shape[1], -1)).permute(0, 2, 3, 1, 4)
    return torch.unflatten(grouped.flatten(2, 3) @ keys.mT, 2, grouped.shape[2:4])
