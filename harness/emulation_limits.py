"""Cases that only a GPU can run. Here they would take so long as to pass for a hang."""

from specdiff.cases.case import PREFILL_MODES, Case
from specdiff.reference.modes import Mode

# Each is about a minute of one core.
FLASHINFER_DRAFT_INDICES = 200_000
TRITON_INTERPRETED_KEYS = 40_000
MLA_PREFILL_KEYS = 2_048
MLA_PREFILL_BATCH_KEYS = 4_096


def beyond_emulation(backend: str, case: Case) -> str | None:
    if case.mode == Mode.SAMPLING:
        return None if case.rejection else "the tree sampler is a CUDA binary, with no stand-in"
    lengths = [case.seq_len(request) for batch in case.batches for request in batch]
    passes = case.topk * case.steps if case.mode == Mode.DRAFT_DECODE else 1
    mla_prefill = case.mla and case.mode in PREFILL_MODES
    too_large = (
        (backend == "flashinfer" and sum(lengths) * passes > FLASHINFER_DRAFT_INDICES)
        or (backend == "triton" and sum(lengths) * passes * case.q_heads > TRITON_INTERPRETED_KEYS)
        or (mla_prefill and max(lengths) > MLA_PREFILL_KEYS)
        or (mla_prefill and sum(lengths) > MLA_PREFILL_BATCH_KEYS)
    )
    return "the case is too large to emulate; it runs on a GPU" if too_large else None
