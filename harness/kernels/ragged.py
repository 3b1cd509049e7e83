"""Turns the layouts that have no page table into one, with pages of one token."""

import torch
from torch import Tensor

from specdiff.harness.faults import Violation


def table_of(kernel: str, starts: Tensor, lengths: Tensor, indices: Tensor | int) -> Tensor:
    """A page table with rows `indices[start:][:length]`. An int stands for `range(indices)`."""
    available = indices if isinstance(indices, int) else len(indices)
    outside = (starts < 0) | (lengths < 0) | (starts + lengths > available)
    if outside.any():
        row = int(outside.nonzero()[0])
        keys = f"{int(lengths[row])} keys from index {int(starts[row])} on"
        message = f"{kernel} row {row} has {keys}, but there are {available} indices"
        raise Violation("bounds", "length beyond the indices", message)
    column = torch.arange(max(1, int(lengths.max())), device=starts.device)
    used = column < lengths[:, None]
    table = torch.zeros(used.shape, dtype=torch.int32, device=starts.device)
    places = (starts[:, None] + column)[used]
    table[used] = (places if isinstance(indices, int) else indices[places]).int()
    return table


def packed(
    kernel: str, k: Tensor, v: Tensor, offsets: Tensor, longest: int | None = None
) -> tuple[Tensor, ...]:
    """A launch's `k`, `v`, `table` and `lengths`, for keys that lie one row after another."""
    lengths = offsets.diff()
    if longest is not None and lengths.max() > longest:
        message = f"{kernel} has {int(lengths.max())} keys in a row, but was told of {longest}"
        raise Violation("bounds", "length beyond its stated maximum", message)
    return k[:, None], v[:, None], table_of(kernel, offsets[:-1], lengths, len(k)), lengths
