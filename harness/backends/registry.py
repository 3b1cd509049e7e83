"""Finds a backend's record by name."""

import importlib.metadata
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from specdiff.cases.errors import UsageError, unknown
from specdiff.cases.models.records import DEFAULT
from specdiff.harness.backends.builtin import BUILT_IN
from specdiff.harness.backends.record import Backend

DEFAULT_BACKENDS = ("fa3", "fa4", "trtllm_mha")
ENTRY_POINT_GROUP = "specdiff.backends"
_SGLANG_REGISTRY = "sglang/srt/layers/attention/attention_registry.py"


@cache
def all_backends() -> dict[str, Backend]:
    """Every backend that has a record, built in or added by another package, by name."""
    backends = {backend.name: backend for backend in BUILT_IN}
    for entry in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        try:
            record = entry.load()
        except Exception as error:
            raise UsageError(f"cannot load the backend {entry.value} ({error}); mend it") from error
        if not isinstance(record, Backend) or record.name in backends:
            raise UsageError(f"{entry.value} must be a Backend with a name of its own; mend it")
        backends[record.name] = record
    return backends


def find_backend(name: str) -> Backend:
    """The record for a name. `prefill+decode` is a hybrid; an unknown name gets a default one."""
    if "+" not in name:
        return all_backends().get(name) or Backend(name, has_record=name == DEFAULT)
    prefill, decode = map(find_backend, name.split("+", 1))
    return Backend(
        name,
        needs=(*prefill.needs, *decode.needs),
        cases_per_deployment=max(prefill.cases_per_deployment, decode.cases_per_deployment),
        phases=(prefill, decode),
        few_kernels=f"{prefill.few_kernels},{decode.few_kernels}",
    )


def require_known(name: str, sglang_root: Callable[[], Path]) -> None:
    parts = [] if name == DEFAULT else name.split("+", 1)
    if len(set(parts)) < len(parts):
        raise UsageError(f"{name} pairs a backend with itself; write {parts[0]}")
    for part in parts:
        if part not in all_backends() and part not in registered_in(sglang_root()):
            raise unknown("backend", part, all_backends())


def registered_in(sglang_root: Path) -> list[str]:
    registry = sglang_root / _SGLANG_REGISTRY
    source = registry.read_text() if registry.exists() else ""
    return re.findall(r'register_attention_backend\("(\w+)"\)', source)
