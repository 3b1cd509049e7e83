"""What a paged attention kernel computes. It shares no masking code with the reference."""

import torch
from torch import Tensor

from specdiff.harness.kernels.launch import Launch

BLOCK_ELEMENTS = 1 << 21
LEAST_EXPONENT = -60.0


def paged_attention(launch: Launch) -> tuple[Tensor, Tensor]:
    """The output [queries, heads, d] and the log-sum-exp [heads, queries], in natural log.

    A query with no keys gets zeros and -inf; one that belongs to no row gets NaN.
    """
    total, heads = launch.q.shape[:2]
    out = launch.q.new_full((total, heads, launch.v.shape[-1]), torch.nan, dtype=torch.float32)
    lse = out.new_full((total, heads), torch.nan)
    longest = max(1, int(launch.lengths.max()))
    per_row = longest * max(launch.v[0, 0].numel(), launch.max_queries * heads)
    step = max(1, BLOCK_ELEMENTS // per_row)
    for first in range(0, len(launch.lengths), step):
        _attend_rows(launch, slice(first, first + step), out, lse)
    return out.to(launch.out_dtype), lse.T.contiguous()


def _gather(cache: Tensor, pages: Tensor, offsets: Tensor) -> Tensor:
    """[rows, kv_heads, keys, d], the order in which the products need no further copy."""
    bits = cache.view(torch.uint8) if cache.element_size() == 1 else cache  # FP8 has no indexing.
    gathered = bits[pages, offsets].view(cache.dtype).transpose(1, 2)
    return gathered.to(torch.float32, memory_format=torch.contiguous_format)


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
        distance = (query + lengths - counts)[:, :, None] - key
        allowed = present[:, None, :].expand_as(distance)
        if launch.left is not None:
            allowed = allowed & (distance <= launch.left)
        if launch.right is not None:
            allowed = allowed & (-distance <= launch.right)
        if launch.mask is not None:
            allowed = allowed & launch.mask[rows, first : first + len(query), : len(key)]

        scores = _products(launch.q.float()[index], k)
        if launch.qv is not None:
            scores += _products(launch.qv.float()[index], v)
        scores *= launch.scale
        if launch.k_descale is not None:
            scores *= launch.k_descale[rows, :, None, None, None]
        if launch.softcap:
            scores = torch.tanh(scores / launch.softcap) * launch.softcap
        hidden = ~allowed[:, None, None]
        top = scores.masked_fill_(hidden, -torch.inf).amax(-1)
        # A CPU is many times slower on exponentials that underflow.
        scores = scores.sub_(top.nan_to_num(neginf=0)[..., None]).clamp_min_(LEAST_EXPONENT)
        weights = scores.exp_().masked_fill_(hidden, 0)
        total = top + weights.sum(-1).log()
        if launch.sinks is not None:
            total = torch.logaddexp(total, launch.sinks.float().view(1, kv_heads, -1, 1))
        weights *= (top - total.nan_to_num(neginf=0)).exp()[..., None]
        if launch.v_descale is not None:
            weights *= launch.v_descale[rows, :, None, None, None]
        values = torch.einsum("bhgqk,bhkd->bqhgd", weights, v).flatten(2, 3)
        out[index[real]] = values[real] * launch.out_scale
        lse[index[real]] = total.permute(0, 3, 1, 2).flatten(2)[real]


def _products(queries: Tensor, keys: Tensor) -> Tensor:
    return torch.einsum("bqhgd,bhkd->bhgqk", queries.unflatten(2, (keys.shape[1], -1)), keys)
