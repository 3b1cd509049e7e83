"""What single algorithms need, besides `emulation.py`, to take a GPU's paths on a CPU."""

import importlib
import sys
from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any
from unittest import mock

from specdiff.harness.device.cpu_torch import CPUTorch
from specdiff.harness.sglang_adapter import releases

_SPECULATIVE, _KERNELS = "sglang.srt.speculative", "sglang.kernels.ops.speculative"


@cache
def emulate_algorithm(name: str) -> None:
    if prepare := _PREPARATIONS.get(name):
        prepare()


@cache
def emulate_rejection() -> None:
    """Lets rejection sampling start beside deterministic inference, which asks for CUDA."""
    check = "_handle_eagle_family"
    releases.replace(check, partial(_checked_as_on_cuda, releases.lookup(check)))


def _ngram() -> None:
    from specdiff.harness.sglang_adapter.loop.ngram_corpus import build

    vars(importlib.import_module(f"{_KERNELS}.ngram_corpus")).update(load_jit=build)
    links = importlib.import_module(f"{_KERNELS}.reconstruct_tree")
    vars(links).update(
        reconstruct_indices_from_tree_mask=links.reconstruct_indices_from_tree_mask_triton
    )


def _blocks(check: str) -> None:
    releases.replace(check, partial(_checked_as_on_cuda, releases.lookup(check)))
    for name in ("dflash_aux_graph_runner", "dflash_worker_v2", "dflash_info_v2"):
        vars(releases.module(f"{_SPECULATIVE}.{name}") or SimpleNamespace()).update(
            torch=CPUTorch()
        )


def _dflash() -> None:
    _blocks("_handle_dflash")
    ring = importlib.import_module(f"{_SPECULATIVE}.dflash_draft_ring")
    why_not = ring.draft_kv_ring_unsupported_reason
    vars(ring).update(
        draft_kv_ring_unsupported_reason=lambda load, **given: why_not(
            load, **given | {"is_cuda": True}
        )
    )


def _uno() -> None:
    releases.replace("_handle_uno", partial(_checked_as_on_cuda, releases.lookup("_handle_uno")))
    # Only while these two load: other modules go by whether FlashInfer can be imported.
    sys.modules["flashinfer"] = SimpleNamespace(top_k=lambda x, k, **how: x.topk(k))  # type: ignore[assignment]
    try:
        importlib.import_module(f"{_KERNELS}.uno_tree")
        importlib.import_module(f"{_SPECULATIVE}.uno_utils")
    finally:
        del sys.modules["flashinfer"]


def _checked_as_on_cuda(check: Callable[[Any], None], server_args: Any) -> None:
    """Runs SGLang's check of an algorithm's arguments, which refuses the CPU."""
    with mock.patch.dict(
        check.__globals__, resolving_view=partial(_OnCuda, check.__globals__["resolving_view"])
    ):
        check(server_args)


class _OnCuda:
    device = "cuda"

    def __init__(self, view_of: Callable[[Any], Any], server_args: Any) -> None:
        self._view = view_of(server_args)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._view, name)


_PREPARATIONS: dict[str, Callable[[], None]] = {
    "ngram": _ngram,
    "uno": _uno,
    "dflash": _dflash,
    "dspark": partial(_blocks, "_handle_dspark"),
}
