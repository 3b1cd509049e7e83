"""Checks the events that are right or wrong whatever came before them."""

from specdiff.cases.case import Case
from specdiff.harness.faults import Refused, Violation, overrun_violation
from specdiff.harness.oracles.history.ownership import check_metadata_rows
from specdiff.harness.oracles.history.transfers import check_admission
from specdiff.harness.trace import events
from specdiff.harness.trace.events import Event, Given, Proposed, Started, model_name

# The toy draft is sure of its token, and gives no other as much as this.
IMPOSSIBLE = 1e-12
# Flags that begin so select the code that a history is labelled with.
_OF_FEATURES = (
    *("speculative_", "enable_", "disable_", "kv_", "mamba_radix_", "cuda_graph_backend_"),
    *("page_size", "chunked_prefill_size"),
)


def check_alone(case: Case, event: Event) -> None:
    match event:
        case Started():
            _check_flags(case, event)
        case Given():
            _check_fields(case, event)
        case Proposed():
            _check_proposals(event)
        case events.Allocated():
            _check_budget(event)
        case events.Admitted():
            check_admission(case, event)
        case events.MetadataRows():
            check_metadata_rows(event)
        case events.Rejected(request, reason):
            raise Refused("rejected request", f"SGLang rejects request {request}: {reason}")
        case events.Overran():
            raise overrun_violation(event)
        case events.Estimated(rows) if len(set(rows)) > 1:
            message = f"the estimator learns from tensors of {sorted(set(rows))} requests"
            raise Violation("draft", "wrong statistic", message)
        case events.Copied(field, source, copy) if source != copy:
            message = f"the next step overwrote a result's {field}, without waiting for their copy"
            raise Violation("tokens", "overwritten result", message)
        case events.Selected(told):
            for request, greedy in told.items():
                _check_selector(greedy, samples="sampling" in case.requests[request].asks)


def _check_flags(case: Case, started: Started) -> None:
    # Each rank gets a share of the chunk. Multi-layer drafts are chains, whatever the topk.
    may_change = {"chunked_prefill_size": case.dp_attention}
    may_change["speculative_eagle_topk"] = case.algorithm == "multi_layer"
    for flag, (given, kept) in started.flags.items():
        chosen = flag.startswith(_OF_FEATURES) and given not in ("None", "auto")
        if chosen and kept != given and not may_change.get(flag):
            change = f"{flag}={given}, but SGLang changed it to {kept}"
            raise Refused(f"changed {flag}", f"the case needs {change}")


def _check_budget(pools: events.Allocated) -> None:
    if (used := sum(pools.by_model.values())) > pools.budget:
        parts = " and ".join(f"{n} for the {model_name(m)}" for m, n in pools.by_model.items())
        kind = "host's KV pools" if pools.on_host else "KV pools"
        message = f"the {kind} take {used} bytes ({parts}), but there is room for {pools.budget}"
        raise Violation("memory", "over the budget", message)


def _check_fields(case: Case, batch: Given) -> None:
    """Qwen4's draft, for one, tells a step from an extend by these lengths."""
    model = model_name(batch.model)
    # DP attention's padding adds requests to only some fields.
    for name, rows in () if case.dp_attention else batch.rows.items():
        if rows < batch.requests:
            given = f"{rows} {name} for {batch.requests} requests"
            raise Violation("draft", "short field", f"{model} was given {given} in {batch.mode}")
    if batch.lacks_mrope:
        message = f"{model} was given no mrope_positions in {batch.mode}"
        raise Violation("draft", "no positions", message)


def _check_proposals(verify: Proposed) -> None:
    """A stale distribution biases the output, but not where a request leaves only one token."""
    for row, (drafts, chances) in enumerate(zip(verify.drafts, verify.chances, strict=True)):
        for draft, chance in zip(drafts, chances, strict=True):
            if not chance > IMPOSSIBLE:
                told = f"the draft gave it the probability {chance:.2g}"
                message = f"row {row} of a verify has the draft {draft}, but {told}"
                raise Violation("draft", "wrong draft distribution", message)


def _check_selector(greedy: bool, *, samples: bool) -> None:
    """A draft that is greedy for a request that samples is lossless, but seldom accepted."""
    if greedy == samples:
        how = "is greedy for a request that samples" if greedy else "samples for a greedy request"
        raise Violation("draft", "wrong draft sampling", f"the selector {how}")
