"""Cases that specdiff cannot judge: too slow to emulate, too large, or rounded too often."""

import os
import shutil

import torch

from specdiff.cases.case import Case
from specdiff.harness.count_code import CountCode, merged_chunks
from specdiff.harness.lane import Lane

# Each is about a minute of one core. A longer case would pass for a hang.
FLASHINFER_DRAFT_INDICES = 200_000
FLASHINFER_INDICES_WITH_FEW_MARKS = 30_000_000
TRITON_INTERPRETED_KEYS = 40_000
MLA_PREFILL_KEYS = 2_048
MLA_PREFILL_BATCH_KEYS = 4_096

GIB = 1 << 30
# Fixed, so that every machine gives the same verdict.
EMULATED_BUDGET = 8 * GIB
# Of each layer's K and V at the peak: the workload's, the pool's and the oracles'.
# Measured peaks come to between 3 and 6.
COPIES = 6
BYTES_PER_NUMBER = 2

# With more chunks of MLA prefill, a correct backend's roundings can exceed what `numeric` allows.
MOST_MERGES = 8


def beyond_emulation(backend: str, case: Case) -> str | None:
    lengths = [case.seq_len(request) for batch in case.batches for request in batch]
    passes = case.topk * case.steps if case.grows_branches else 1
    indices = FLASHINFER_INDICES_WITH_FEW_MARKS if case.few_marks else FLASHINFER_DRAFT_INDICES
    too_large = (
        (backend == "flashinfer" and sum(lengths) * passes > indices)
        or (backend == "triton" and sum(lengths) * passes * case.q_heads > TRITON_INTERPRETED_KEYS)
        or (case.expands_mla and max(lengths) > MLA_PREFILL_KEYS)
        or (case.expands_mla and sum(lengths) > MLA_PREFILL_BATCH_KEYS)
    )
    return "the case is too large to emulate; it runs on a GPU" if too_large else None


def without_a_compiler(case: Case) -> str | None:
    """Why the history cannot be emulated here, if it cannot."""
    lacking = case.algorithm == "ngram" and not shutil.which(os.environ.get("CXX", "c++"))
    return "NGRAM's corpus needs a C++ compiler: install g++" if lacking else None


def peak_bytes(case: Case) -> int:
    """A case's peak memory. More tokens need more probe layers, so it is quadratic."""
    sizes = [sum(r.prefix + case.new_tokens(r) for r in batch) for batch in case.batches]
    layers = (1 + CountCode.of(case).layers) * (2 if case.full_layers else 1)
    per_token = case.kv_heads * (case.head_dim + case.value_dim) * BYTES_PER_NUMBER
    return COPIES * layers * max(sizes) * per_token


def beyond_memory(case: Case, lane: Lane) -> str | None:
    """Why the case is too large, if it is. A worker killed for memory would pass for a crash."""
    budget = torch.cuda.get_device_properties(0).total_memory // 2 if lane.real else EMULATED_BUDGET
    if (needed := peak_bytes(case)) <= budget:
        return None
    return (
        f"the case may take {needed / GIB:.0f} GiB, over the limit of"
        f" {budget / GIB:.0f}; give it fewer kv_heads or fewer tokens"
    )


def beyond_rounding(case: Case) -> str | None:
    if (merges := merged_chunks(case)) <= MOST_MERGES:
        return None
    return (
        f"the prefix may come in {merges} chunks, and past {MOST_MERGES} their roundings can look"
        " like a fault; give it a larger kv_capacity"
    )
