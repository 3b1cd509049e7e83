"""The flat view of a case that `--where`, the known issues and the reports work on."""

from collections.abc import Callable

from specdiff.cases.case import SPECULATIVE_MODES, Case
from specdiff.cases.validity import CONTEXT_MARGIN
from specdiff.reference.modes import Mode

Value = int | str
Features = dict[str, Value]

WORDS = {
    "execution": ("eager", "graph"),
    "dtype": ("float16", "bfloat16"),
    "kv_dtype": ("auto", "fp8_e4m3", "fp8_e5m2"),
}


def _overshoot(case: Case) -> int:
    """How many positions past context_len speculation reaches, over all batches."""
    if case.mode == Mode.LOOP:
        # Under overlap a step runs on top of an accepted run that has ended the request.
        beyond = case.draft_tokens + case.overlap * (case.steps + 1)
        return max(0, max(map(case.seq_len, case.requests)) + beyond - case.context_len)
    depth = case.steps if case.mode == Mode.DRAFT_DECODE else None
    ends = (r.prefix + (depth or case.new_tokens(r)) for batch in case.batches for r in batch)
    return max(0, max(ends) - case.context_len)


def _past_window(case: Case) -> int:
    """How many keys of the longest request lie before its last token's window."""
    keys = max(request.prefix + case.new_tokens(request) for request in case.requests)
    return max(0, keys - 1 - case.window) if case.window else 0


def _full_batch(case: Case) -> bool:
    """Buffers that the whole batch shares fill up only when every row is at the limit."""
    if case.mode == Mode.LOOP or case.padding or case.spare:
        return False
    return min(map(case.seq_len, case.requests)) == case.context_len - CONTEXT_MARGIN


_DERIVED: dict[str, Callable[[Case], Value]] = {
    "batch_size": lambda case: len(case.requests),
    "seq_len": lambda case: max(map(case.seq_len, case.requests)),
    "prefix_len": lambda case: max(request.prefix for request in case.requests),
    "v_head_dim": lambda case: case.value_dim,
    "unequal_heads": lambda case: not case.mla and case.value_dim != case.head_dim,
    "group_size": lambda case: case.q_heads // case.kv_heads,
    "local": lambda case: bool(case.window or case.chunk),
    "host_lens": lambda case: case.host_lens or case.judged_mode not in SPECULATIVE_MODES,
    "overshoot": _overshoot,
    "past_window": _past_window,
    "full_batch": _full_batch,
    "draft_rows": lambda case: case.draft_tokens * case.q_heads // case.kv_heads,
}

FIELDS = (
    *("topk", "steps", "draft_tokens", "page_size", "batch_size", "seq_len", "context_len"),
    *("execution", "window", "chunk", "sinks", "softcap", "dtype", "kv_dtype", "head_dim"),
    *("v_head_dim", "mla", "kv_capacity", "q_heads", "kv_heads", "group_size", "unequal_heads"),
    *("full_layers", "swa_pool", "prefix_len", "overlap", "prefill_chunk", "rejection"),
    *("swa_target", "past_window", "draft_rows", "full_batch", "bidirectional_decoder"),
    *("local", "bidirectional", "host_lens", "late_tree", "padding", "spare", "overshoot"),
)
# Known only once the batches are drawn.
BATCH_FIELDS = (
    *("batch_size", "seq_len", "context_len", "padding", "spare", "overshoot"),
    *("kv_capacity", "prefix_len", "past_window", "full_batch"),
)


def feature(case: Case, field: str) -> Value:
    value: Value = _DERIVED[field](case) if field in _DERIVED else getattr(case, field)
    return int(value) if isinstance(value, bool) else value


def features(case: Case) -> Features:
    return {field: feature(case, field) for field in FIELDS}
