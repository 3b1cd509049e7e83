"""Stand-ins for the compiled kernels of sparse attention's indexer: its cache, scores and top-k."""

import torch
from torch import Tensor

from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.faults import Violation
from specdiff.harness.kernels.launch import not_modelled, refuse_unless

PAGE, DIM, FP8 = 64, 128, torch.float8_e4m3fn
REAL_TOPK = 2048
SEGMENT = 256  # keys that DeepGEMM gives to a multiprocessor at a time
# What a score outside a row's keys holds. The kernels leave it as it was.
UNWRITTEN = 1e30


def _parts(cache: Tensor) -> tuple[Tensor, Tensor]:
    """A page has its keys' bytes, and then their scales: [pages, PAGE, DIM] and [pages, PAGE]."""
    pages = cache.flatten(1)
    return pages[:, : PAGE * DIM].unflatten(1, (PAGE, DIM)), pages[:, PAGE * DIM :].view(
        torch.float32
    )


def unpacked_keys(cache: Tensor) -> Tensor:
    """[slots, DIM]"""
    keys, scales = _parts(cache)
    return (keys.view(FP8).float() * scales[..., None]).flatten(0, 1)


@as_kernel
def store(key: Tensor, cache: Tensor, slots: Tensor, page_size: int = PAGE) -> None:
    refuse_unless(len(key) == len(slots), "the index cache takes one slot for each key")
    keys, scales = _parts(cache)
    if len(slots) and not 0 <= slots.min() <= slots.max() < len(cache) * PAGE:
        raise Violation("bounds", "slot outside the pool", "an index key goes outside its cache")
    scale = key.float().abs().amax(1).clamp_min(1e-4) / torch.finfo(FP8).max
    keys[slots // PAGE, slots % PAGE] = (key / scale[:, None]).to(FP8).view(torch.uint8)
    scales[slots // PAGE, slots % PAGE] = scale


@as_kernel
def plan_scores(lengths: Tensor, page_size: int, multiprocessors: int) -> Tensor:
    """The row and the segment at which each multiprocessor starts, and the last one ends."""
    counts = (-(-lengths[:, -1] // SEGMENT)).tolist()
    starts = [(row, at) for row, count in enumerate(counts) for at in range(count)]
    chosen = [len(starts) * n // multiprocessors for n in range(multiprocessors + 1)]
    starts.append((len(counts), 0))
    return torch.tensor([starts[at] for at in chosen], dtype=torch.int32)


def _check_plan(plan: Tensor, lengths: list[int]) -> None:
    """A plan for other lengths does harm only where it cuts a row past its end."""
    starts = plan.tolist()
    if starts[0] != [0, 0] and any(lengths[: starts[0][0]]):
        raise Violation("bounds", "stale plan", "the indexer's plan leaves out its first rows")
    cut = any(at and at * SEGMENT >= lengths[row] for row, at in starts if row < len(lengths))
    if cut or starts[-1] != [len(lengths), 0]:
        message = f"the indexer scores rows of {lengths[:8]} keys on a plan for other lengths"
        raise Violation("bounds", "stale plan", message)


def _scores(q: Tensor, keys: Tensor, weights: Tensor) -> Tensor:
    heads = weights.any(0)
    products = q.view(torch.uint8)[:, heads].view(FP8).float() @ keys.T
    return (products.relu_() * weights[:, heads, None]).sum(1)


def _unwritten(rows: int, width: int) -> Tensor:
    return torch.full((rows, -(-width // SEGMENT) * SEGMENT), UNWRITTEN, dtype=torch.float32)[
        :, :width
    ]


@as_kernel
def paged_scores(
    q: Tensor,
    cache: Tensor,
    weights: Tensor,
    lengths: Tensor,
    table: Tensor,
    plan: Tensor,
    width: int,
    clean_logits: bool = False,
) -> Tensor:
    """q: [rows, 1, heads, DIM]. lengths: [rows, 1]."""
    not_modelled("DeepGEMM", clean_logits=clean_logits, several_queries=q.shape[1] > 1)
    refuse_unless(len(q) == len(weights) == len(lengths) == len(table), "batch sizes differ")
    counts = _checked(lengths[:, 0], min(width, table.shape[1] * PAGE), "the indexer")
    _check_plan(plan, counts)
    keys, scores = unpacked_keys(cache).unflatten(0, (-1, PAGE)), _unwritten(len(q), width)
    for row, count in enumerate(counts):
        pages = table[row, : -(-count // PAGE)]
        if ((pages < 0) | (pages >= len(keys))).any():
            message = f"the indexer's row {row} reads a page outside its {len(keys)}"
            raise Violation("bounds", "page outside the pool", message)
        own = keys[pages].flatten(0, 1)[:count]
        scores[row, :count] = _scores(q[row], own, weights[row, None])[0]
    return scores


@as_kernel
def ragged_scores(
    q: Tensor,
    kv: tuple[Tensor, Tensor],
    weights: Tensor,
    starts: Tensor,
    ends: Tensor,
    clean_logits: bool = False,
) -> Tensor:
    not_modelled("DeepGEMM", clean_logits=clean_logits)
    refuse_unless(len(q) == len(weights) == len(starts) == len(ends), "sequence lengths differ")
    keys = kv[0].float() * kv[1][:, None]
    key, scores = torch.arange(len(keys)), _unwritten(len(q), len(keys))
    own = (key >= starts[:, None]) & (key < ends[:, None])
    return scores.copy_(_scores(q, keys, weights).where(own, UNWRITTEN))


def _checked(lengths: Tensor, most: Tensor | int, kernel: str) -> list[int]:
    """The kernels take a length as unsigned, so a negative one is far too long."""
    if (outside := (lengths < 0) | (lengths > most)).any():
        row = int(outside.int().argmax())
        message = f"{kernel}'s row {row} has {int(lengths[row])} keys, which lie outside its buffer"
        raise Violation("bounds", "length beyond the scores", message)
    return lengths.tolist()


def plan_topk(lengths: Tensor) -> Tensor:
    """The real plan only hands very long rows to clusters."""
    return lengths.new_zeros(len(lengths) + 1, 2)


def _best(scores: Tensor, lengths: Tensor, starts: Tensor | None, count: int) -> Tensor:
    """[rows, count]: each row's best keys, counted from its start, and then -1."""
    starts = torch.zeros_like(lengths) if starts is None else starts
    best = torch.full((len(scores), count), -1)
    counts = _checked(lengths, scores.shape[1] - starts, "top-k")
    for row, (start, length) in enumerate(zip(starts.tolist(), counts, strict=True)):
        if length <= count:
            best[row, :length] = torch.arange(length)
        else:
            best[row] = scores[row, start : start + length].topk(count).indices
    return best


@as_kernel
def topk_packed(
    scores: Tensor,
    lengths: Tensor,
    table: Tensor,
    out: Tensor,
    page_size: int,
    *,
    row_starts: Tensor | None = None,
    row_to_batch: Tensor | None = None,
) -> None:
    """Writes the best keys' slots."""
    _checked(lengths, table.shape[1] * page_size, "top-k")
    best = _best(scores, lengths, row_starts, out.shape[1])
    rows = table if row_to_batch is None else table[row_to_batch]
    pages = rows.gather(1, best.clamp_min(0) // page_size)
    out.copy_((pages * page_size + best % page_size).where(best >= 0, -1))


def topk_paged(
    scores: Tensor, lengths: Tensor, table: Tensor, out: Tensor, page_size: int, plan: Tensor
) -> None:
    topk_packed(scores, lengths, table, out, page_size)


@as_kernel
def topk_ragged(
    scores: Tensor,
    lengths: Tensor,
    *,
    out_offsets: Tensor,
    out_indices: Tensor,
    row_starts: Tensor | None = None,
) -> None:
    best = _best(scores, lengths, row_starts, out_indices.shape[1])
    out_indices.copy_((best + out_offsets[:, None]).where(best >= 0, -1))


@as_kernel
def topk_of_prefill(
    *,
    score: Tensor,
    lengths: Tensor,
    page_table_size_1: Tensor,
    cu_seqlens_q: Tensor,
    topk: int,
    row_starts: Tensor | None = None,
) -> Tensor:
    """sgl-kernel's older top-k, whose table has a row of slots for each request."""
    out, count = lengths.new_empty(len(score), topk), len(cu_seqlens_q) - 1
    refuse_unless(len(page_table_size_1) == count <= len(score), "the top-k's batch sizes differ")
    requests = torch.arange(len(score))
    if row_starts is not None or count < len(score):
        requests = torch.searchsorted(cu_seqlens_q[1:], requests, right=True)
    topk_packed(
        score, lengths, page_table_size_1, out, 1, row_starts=row_starts, row_to_batch=requests
    )
    return out


def _copy_each(sources: tuple[Tensor | None, ...], targets: tuple[Tensor | None, ...]) -> None:
    for source, target in zip(sources, targets, strict=True):
        if source is not None and target is not None:
            target[tuple(map(slice, source.shape))].copy_(source)


def copy_metadata(*arguments: Tensor | None) -> None:
    """Nine sources, their targets, and then sizes."""
    _copy_each(arguments[:9], arguments[9:18])


def copy_metadata_thrice(*arguments: Tensor | None) -> None:
    for start in (8, 16, 24):
        _copy_each(arguments[:8], arguments[start : start + 8])
