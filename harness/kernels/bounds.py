"""Checks that a kernel's lengths and page table stay inside the memory that they describe."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from specdiff.harness.faults import Violation
from specdiff.harness.kernels.launch import Launch
from specdiff.harness.transfers import to_host

Integers = NDArray[np.integer]


def check_bounds(*launches: Launch) -> None:
    """Raises if a launch would read out of bounds. Malformed arguments are left to the kernel."""
    copies = to_host([t for one in launches for t in (one.table, one.lengths, one.starts)])
    for index, launch in enumerate(launches):
        _check(launch, *(copy.numpy() for copy in copies[3 * index : 3 * index + 3]))


def check_mask(kernel: str, mask: Tensor, query_starts: Tensor, key_starts: Tensor) -> None:
    """Raises if a flat mask is shorter than the sum of each row's queries times keys."""
    if (needed := int((query_starts.diff() * key_starts.diff()).sum())) > mask.numel():
        message = f"{kernel} reads {needed} entries of a mask that has {mask.numel()}"
        raise Violation("bounds", "mask too short", message)


def _check(launch: Launch, table: Integers, lengths: Integers, starts: Integers) -> None:
    if table.ndim != 2 or not len(table) == len(lengths) == len(starts) - 1 or not len(table):
        return

    def violation(cause: str, detail: str) -> Violation:
        return Violation("bounds", cause, f"{launch.kernel} {detail}")

    pages, page_size = launch.v.shape[:2]
    capacity = table.shape[1] * page_size
    if (outside := (lengths > capacity) | (lengths < 0)).any():
        row = outside.argmax()
        raise violation(
            "length beyond the page table",
            f"row {row} has {int(lengths[row])} keys, but its page table holds {capacity}"
            f" ({table.shape[1]} pages of {page_size})",
        )
    queries = starts[1:] - starts[:-1]
    if queries.min() < 0 or queries.max() > launch.max_queries or starts[-1] > launch.q.shape[0]:
        raise violation(
            "query offsets",
            f"has query offsets {starts.tolist()[:12]} for {len(launch.q)} queries,"
            f" at most {launch.max_queries} a row",
        )
    used = np.arange(table.shape[1]) * page_size < lengths[:, None]
    if (outside := used & ((table < 0) | (table >= pages))).any():
        row, column = np.argwhere(outside)[0]
        detail = f"row {row} reads page {int(table[row, column])}, but the pool has {pages}"
        raise violation("page outside the pool", detail)
