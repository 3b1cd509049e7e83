"""Cases whose tensors would not fit. A worker killed for memory would pass for a crash."""

import torch

from specdiff.cases.case import Case
from specdiff.harness.coding import CountCode
from specdiff.harness.lane import Lane

GIB = 1 << 30
# Fixed, so that every machine gives the same verdict.
EMULATED_BUDGET = 8 * GIB
# Of each layer's K and V at the peak: the workload's, the pool's and the oracles'.
# Measured peaks come to between 3 and 6.
COPIES = 6
BYTES_PER_NUMBER = 2


def peak_bytes(case: Case) -> int:
    """Quadratic in the tokens, since the count code needs more layers for more of them."""
    sizes = [sum(r.prefix + case.new_tokens(r) for r in batch) for batch in case.batches]
    layers = (1 + CountCode.of(case).layers) * (2 if case.full_layers else 1)
    per_token = case.kv_heads * (case.head_dim + case.value_dim) * BYTES_PER_NUMBER
    return COPIES * layers * max(sizes) * per_token


def beyond_memory(case: Case, lane: Lane) -> str | None:
    budget = torch.cuda.get_device_properties(0).total_memory // 2 if lane.real else EMULATED_BUDGET
    if (needed := peak_bytes(case)) <= budget:
        return None
    return (
        f"the case may take {needed / GIB:.0f} GiB, over the limit of"
        f" {budget / GIB:.0f}; give it fewer kv_heads or fewer tokens"
    )
