"""Wraps each attention kernel's entry points, to record which kernels a case launched."""

import re
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any

from triton.runtime.jit import KernelInterface

from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.markers import FA3_HANDS_WIDE_HEADS_TO_FA4
from specdiff.harness.device.launches import note_launch, recorded
from specdiff.harness.hooks import decorate, patch_library
from specdiff.harness.names import MissingName, find_module
from specdiff.harness.sglang_adapter import releases

_ATTENTION = "sglang.srt.layers.attention"
_KERNELS = "sglang.kernels.ops.attention"
FA3_MODULES = ("sgl_fa3", "sgl_kernel.flash_attn")
FA4_KERNEL = f"{_KERNELS}.flash_attention_v4:_flash_attn_varlen_func"
_FLASH_CALLS = ("flash_attn_with_kvcache", "flash_attn_varlen_func")
_WRAPPERS = (
    *("BatchPrefillWithRaggedKVCacheWrapper", "BatchPrefillWithPagedKVCacheWrapper"),
    *("BatchDecodeWithPagedKVCacheWrapper", "BatchMLAPagedAttentionWrapper"),
)
_TRTLLM_CALLS = (
    *("trtllm_batch_decode_with_kv_cache", "trtllm_batch_decode_with_kv_cache_mla"),
    *("trtllm_batch_context_with_kv_cache", "trtllm_ragged_attention_deepseek"),
    "trtllm_fmha_v2_prefill",
)
# The modules of Triton kernels that attend. The others only build metadata or merge results.
_ATTENDS_IN_TRITON = re.compile(r"sglang\..*\.((decode|extend|prefill)_attention|\w*verify_\w+)$")


def launches_fa4(backends: Collection[str]) -> bool:
    return "fa4" in backends or ("fa3" in backends and releases.shows(FA3_HANDS_WIDE_HEADS_TO_FA4))


def install_launch_recorders(backends: Collection[str], architecture: Architecture) -> None:
    """Wraps the kernels of these backends only, since the others' may not be installed."""
    if {"fa3", "dsa"}.intersection(backends):
        for module in {sys.modules.get(name) for name in FA3_MODULES} - {None}:
            _record("FA3", module, _FLASH_CALLS)
    if launches_fa4(backends):
        with suppress(MissingName):  # Its cases then say so.
            decorate(FA4_KERNEL, partial(recorded, "FA4")).apply()
    if "fa4" in backends and architecture == Architecture.SM120:  # It caches its launches there.
        for name in _FLASH_CALLS:
            decorate(
                f"{_KERNELS}.flash_attention_v4_sm120:{name}", partial(recorded, "FA4")
            ).apply()
    if {"flashinfer", "flashmla", "trtllm_mla"}.intersection(backends):
        modules = [find_module(f"{_ATTENTION}.flashinfer{m}_backend") for m in ("", "_mla")]
        for wrapper in {getattr(module, name, None) for module in modules for name in _WRAPPERS}:
            _record("FlashInfer", wrapper, ("forward", "forward_return_lse", "run"))
    for name in {"trtllm_mha", "trtllm_mla"}.intersection(backends):
        package = getattr(find_module(f"{_ATTENTION}.{name}_backend"), "flashinfer", None)
        for phase in ("decode", "prefill"):
            _record("TRT-LLM", getattr(package, phase, None), _TRTLLM_CALLS)
    _record_triton()


def _record(kernel: str, library: object, names: Collection[str]) -> None:
    """Wraps those that the library has. A case whose kernel is never seen is no pass."""
    present = (name for name in names if getattr(library, name, None))
    patch_library(library, **{name: recorded(kernel, getattr(library, name)) for name in present})


def _record_triton() -> None:
    with_grid = KernelInterface.__getitem__

    def noting(kernel: Any, grid: object) -> Any:
        module = kernel.fn.__module__
        if "attention" in module and _ATTENDS_IN_TRITON.match(module):
            note_launch("Triton")
        return with_grid(kernel, grid)

    patch_library(KernelInterface, __getitem__=noting)
