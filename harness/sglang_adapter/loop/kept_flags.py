"""Checks that SGLang has not turned off a feature that a history asks for."""

import importlib
from collections.abc import Mapping
from typing import Any

from specdiff.cases.case import Case
from specdiff.harness.faults import Refused

# Flags that begin so select the code that a history is labelled with.
_OF_FEATURES = (
    *("speculative_", "enable_", "disable_", "kv_", "mamba_radix_", "cuda_graph_backend_"),
    *("page_size", "chunked_prefill_size"),
)


def require_kept(server_args: Any, given: Mapping[str, object], case: Case) -> None:
    """Raises Refused if SGLang's checks of its arguments have replaced a feature's flag."""
    resolved = importlib.import_module("sglang.srt.arg_groups.overrides").resolution_result
    for flag, value in given.items():
        chosen = flag.startswith(_OF_FEATURES) and value not in (None, "auto")
        if chosen and not _may_change(flag, case) and resolved(server_args, flag) != value:
            change = f"{flag}={value}, but SGLang changed it to {resolved(server_args, flag)}"
            raise Refused(f"changed {flag}", f"the case needs {change}")


def _may_change(flag: str, case: Case) -> bool:
    if flag == "chunked_prefill_size":  # Each rank gets a share.
        return case.dp_attention
    # Its draft models continue one token each, so a chain is the right answer to any topk.
    return flag == "speculative_eagle_topk" and case.algorithm == "multi_layer"
