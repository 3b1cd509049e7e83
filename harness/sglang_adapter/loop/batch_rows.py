"""Checks the fields of a batch that real models read, and a toy has no use for."""

from typing import Any

from specdiff.harness.faults import Violation

_FOR_EACH_REQUEST = (
    *("req_pool_indices", "seq_lens", "seq_lens_cpu"),
    *("extend_seq_lens", "extend_seq_lens_cpu", "extend_prefix_lens"),
)


def check_batch_rows(batch: Any, model: str) -> None:
    """Qwen4's draft, for one, tells a step from an extend by these lengths."""
    for name in _FOR_EACH_REQUEST:
        if (rows := getattr(batch, name, None)) is not None and len(rows) < batch.batch_size:
            given = f"{len(rows)} {name} for {batch.batch_size} requests"
            message = f"{model} was given {given} in {batch.forward_mode.name}"
            raise Violation("draft", "short field", message)
