"""What a paged attention kernel computes. It shares no masking code with the reference."""

import torch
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
    out = launch.q.new_full((total, heads, launch.v.shape[-1]), torch.nan, dtype=torch.float32)
    lse = out.new_full((total, heads), torch.nan)
    longest = max(1, int(launch.lengths.max()))
    per_row = longest * max(launch.v[0, 0].numel(), launch.max_queries * heads)
    step = max(1, BLOCK_ELEMENTS // per_row)
    for first in range(0, len(launch.lengths), step) if compute else ():
        _attend_rows(launch, slice(first, first + step), out, lse)
    return out.to(launch.out_dtype), lse.T.contiguous()


def _gather(cache: Tensor, pages: Tensor, offsets: Tensor) -> Tensor:
    """Gathers keys as [rows, kv_heads, keys, d], an order that needs no further copy."""
    gathered = _rows_of(cache, pages, offsets).transpose(1, 2)
    return gathered.to(torch.float32, memory_format=torch.contiguous_format)


def _rows_of(tensor: Tensor, *indices: Tensor) -> Tensor:
    # FP8 has no indexing.
    bits = tensor.view(torch.uint8) if tensor.element_size() == 1 else tensor
    return bits[indices].view(tensor.dtype)


def _attend_rows(launch: Launch, rows: slice, out: Tensor, lse: Tensor) -> None:
    device, page_size, kv_heads = out.device, launch.v.shape[1], launch.v.shape[2]
    lengths = launch.lengths[rows].long()[:, None]
    starts, counts = launch.starts[:-1][rows, None].long(), launch.starts.diff()[rows, None].long()
    key = torch.arange(max(1, int(lengths.max())), device=device)
    present = key < lengths
    pages = launch.table[rows][:, key // page_size].long() * present
    k, v = (_gather(cache, pages, key % page_size) for cache in (launch.k, launch.v))

    most = int(counts.max())
    block = max(1, BLOCK_ELEMENTS // (present.numel() * out.shape[1]))
    for first in range(0, most, block):
        query = torch.arange(first, min(first + block, most), device=device)
        real = query < counts
        index = (starts + query) * real
        own_key = (query + lengths - counts)[:, :, None]
        allowed = present[:, None, :].expand(-1, len(query), -1)
        if launch.left is not None:
            allowed = allowed & (key >= own_key - launch.left)
        if launch.right is not None:
            allowed = allowed & (key <= own_key + launch.right)
        if launch.mask is not None:
            allowed = allowed & launch.mask[rows, first : first + len(query), : len(key)]

        scores = _products(_rows_of(launch.q, index).float() * launch.scale, k)
        if launch.qv is not None:
            scores += _products(launch.qv[index].float() * launch.scale, v)
        if launch.k_descale is not None:
            scores *= launch.k_descale[rows, :, None, None, None]
        if launch.softcap:
            scores = torch.tanh(scores / launch.softcap) * launch.softcap
        # Only the keys that some query must not see need masking: few, in a long causal row.
        edge = int(allowed.flatten(0, 1).all(0).cumprod(0).sum())
        hidden = ~allowed[:, None, None, :, edge:]
        scores[..., edge:].masked_fill_(hidden, -torch.inf)
        top = scores.amax(-1)
        # A CPU is many times slower on exponentials that underflow.
        scores = scores.sub_(top.nan_to_num(neginf=0)[..., None]).clamp_min_(LEAST_EXPONENT)
        weights = scores.exp_()
        weights[..., edge:].mul_(~hidden)
        total = top + weights.sum(-1).log()
        if launch.sinks is not None:
            total = torch.logaddexp(total, launch.sinks.float().view(1, kv_heads, -1, 1))
        values = (weights.flatten(2, 3) @ v).unflatten(2, weights.shape[2:4])
        values *= (top - total.nan_to_num(neginf=0)).exp()[..., None] * launch.out_scale
        if launch.v_descale is not None:
            values *= launch.v_descale[rows, :, None, None, None]
        out[index[real]] = values.permute(0, 3, 1, 2, 4).flatten(2, 3)[real]
        lse[index[real]] = total.permute(0, 3, 1, 2).flatten(2)[real]


def _products(queries: Tensor, keys: Tensor) -> Tensor:
    """The dot products, as [rows, kv_heads, group, queries, keys]."""
    grouped = queries.unflatten(2, (keys.shape[1], -1)).permute(0, 2, 3, 1, 4)
    return torch.unflatten(grouped.flatten(2, 3) @ keys.mT, 2, grouped.shape[2:4])
