"""What the oldest releases do in another way: graph calls by position, and paged tree drafts."""

from typing import Any

import torch
from torch import Tensor

from specdiff.cases.case import Case
from specdiff.harness.faults import Stub
from specdiff.harness.placement import PlacedBatch


class PositionalGraphCalls:
    """Wraps an older backend to give it `init_forward_metadata_out_graph`."""

    def __init__(self, attention: Any) -> None:
        self._attention = attention

    def __getattr__(self, name: str) -> Any:
        return getattr(self._attention, name)

    def init_forward_metadata_in_graph(self, batch: Any) -> None:
        """These releases plan nothing inside a graph."""

    def init_forward_metadata_out_graph(self, batch: Any, in_capture: bool = False) -> None:
        capture = self._attention.init_forward_metadata_capture_cuda_graph
        replay = self._attention.init_forward_metadata_replay_cuda_graph
        size, rows = batch.batch_size, (batch.req_pool_indices, batch.seq_lens)
        rest = (None, batch.forward_mode, batch.spec_info)
        if hasattr(self._attention, "attn_backends"):
            capture(batch) if in_capture else replay(batch, size)
        elif in_capture:
            capture(size, len(batch.positions), *rows, *rest)
        else:
            replay(size, *rows, batch.seq_lens_sum, *rest, seq_lens_cpu=batch.seq_lens_cpu)


def replay_view(
    forward_batch: Any,
    buffers: Any,
    bs: int,
    num_tokens: int,
    seq_len_fill_value: int,
    capture_forward_mode: Any,
) -> Any:
    batch = forward_batch
    return Stub(
        batch_size=bs,
        forward_mode=capture_forward_mode,
        spec_info=batch.spec_info,
        positions=buffers.positions[:num_tokens],
        seq_lens_sum=batch.seq_lens_sum + (bs - batch.batch_size) * seq_len_fill_value,
        req_pool_indices=buffers.req_pool_indices[:bs],
        seq_lens=buffers.seq_lens[:bs],
        seq_lens_cpu=buffers.seq_lens_cpu[:bs],
    )


def branch_span(case: Case, prefix: int) -> int:
    """The slots from one draft branch to the next: whole pages, if each needs its own."""
    if case.topk == 1 or case.page_size == 1:
        return case.steps
    return -(-(prefix % case.page_size + case.steps) // case.page_size) * case.page_size


def paged_draft_slots(case: Case, placed: PlacedBatch, pool: Any, device: str) -> Tensor:
    """Lays out a paged tree's draft slots as the old worker does, and copies the prefix tails."""
    slots, rows = [], placed.table[placed.rows].long().to(device)
    for row, request in zip(rows, placed.requests, strict=True):
        starts = request.prefix + branch_span(case, request.prefix) * torch.arange(case.topk)
        slots.append(row[starts[:, None] + torch.arange(case.steps)].flatten())
        tails = row[starts[:, None] + torch.arange(-(request.prefix % case.page_size), 0)]
        if tails.numel():
            pool.move_kv_cache(tails[1:].flatten(), tails[0].repeat(case.topk - 1))
    return torch.cat(slots)
