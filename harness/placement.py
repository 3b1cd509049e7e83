"""Where a batch's tokens live: rows of the request table, and shuffled pages of the KV pool."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from specdiff.cases.case import Batch, Case, Request
from specdiff.harness.transfers import to_device
from specdiff.harness.workload import Workload

# Page 0 takes the writes of padding, as in a server. Page 1 belongs to nobody: entries that an
# earlier request would have left in a row point to it.
STALE_PAGE = 1
RESERVED_PAGES = 2
FREE_PAGES = 2


@dataclass(frozen=True)
class PlacedBatch:
    """A batch with its rows. `table` is the whole request table: the slot of each position."""

    requests: Batch
    rows: list[int]
    table: Tensor

    def prefix_slots(self, index: int) -> Tensor:
        return self.table[self.rows[index], : self.requests[index].prefix].long()

    def following_slots(self, index: int, count: int) -> Tensor:
        """The slots that come after a request's prefix."""
        prefix = self.requests[index].prefix
        return self.table[self.rows[index], prefix : prefix + count].long()


class Placement:
    """Deals out rows and pages. `reserve(request)` is the slots needed after its prefix."""

    def __init__(self, case: Case, columns: int, reserve: Callable[[Request], int]) -> None:
        self._case, self._columns, self._reserve = case, columns, reserve
        self._random = torch.Generator().manual_seed(case.seed)
        most = max(sum(map(self._pages_for, batch)) for batch in case.batches)
        self.pages = RESERVED_PAGES + most + FREE_PAGES

    def shuffled_pages(self) -> Tensor:
        return RESERVED_PAGES + torch.randperm(self.pages - RESERVED_PAGES, generator=self._random)

    def place(self, batch: Batch) -> PlacedBatch:
        page_size, row_count = self._case.page_size, self._case.max_batch_size
        rows = [1 + row for row in torch.randperm(row_count, generator=self._random).tolist()]
        del rows[len(batch) :]
        pages = np.full((row_count + 1, -(-self._columns // page_size)), STALE_PAGE, np.int32)
        free = self.shuffled_pages().numpy()
        for row, request in zip(rows, batch, strict=True):
            count, shared = self._pages_for(request), request.shared // page_size
            pages[row, :count], free = free[:count], free[count:]
            pages[row, :shared] = pages[rows[0], :shared]
        table = slots_of(torch.from_numpy(pages), page_size)[:, : self._columns].contiguous()
        table[0] = 0
        return PlacedBatch(batch, rows, table)

    def _pages_for(self, request: Request) -> int:
        return -(-(request.prefix + self._reserve(request)) // self._case.page_size)


def slots_of(pages: Tensor, page_size: int) -> Tensor:
    offsets = torch.arange(page_size, dtype=pages.dtype)
    return offsets.add(pages[..., None], alpha=page_size).flatten(-2)


def slots_by_token(workload: Workload, placed: PlacedBatch) -> Tensor:
    """[tokens]: each token's slot, with a request's new tokens following its prefix."""
    sequences, table = workload.sequences, placed.table.numpy()
    by_key = [table[r, : s.tokens.keys] for r, s in zip(placed.rows, sequences, strict=True)]
    slots = torch.empty(workload.total_tokens, dtype=torch.long, device=workload.device)
    tokens = torch.cat([sequence.keys for sequence in sequences])
    in_order = torch.from_numpy(np.concatenate(by_key, dtype=np.int64))
    slots[tokens] = to_device(in_order, workload.device)
    return slots
