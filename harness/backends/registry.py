"""Finds a backend's record by name."""

from specdiff.cases.errors import unknown
from specdiff.harness.backends.builtin import BUILT_IN
from specdiff.harness.backends.record import Backend

DEFAULT_BACKENDS = ("fa3", "fa4", "trtllm_mha")


def all_backends() -> dict[str, Backend]:
    return {backend.name: backend for backend in BUILT_IN}


def find_backend(name: str) -> Backend:
    backends = all_backends()
    if name not in backends:
        raise unknown("backend", name, backends)
    return backends[name]
