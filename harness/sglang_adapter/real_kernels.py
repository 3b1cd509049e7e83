"""Taps the kernels that SGLang calls on a GPU, so that each launch is checked."""

import importlib
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache, partial

from specdiff.harness.backends import markers
from specdiff.harness.hooks import decorate, replace_module
from specdiff.harness.kernels import flash3, flash4, fmha_v2, trtllm
from specdiff.harness.kernels.flashinfer_build import by_content
from specdiff.harness.kernels.fmha_v2_build import compiling_on_demand
from specdiff.harness.kernels.launch import Launch
from specdiff.harness.kernels.taps import tapped, tapped_plan
from specdiff.harness.kernels.tuning import skip_tuning
from specdiff.harness.names import MissingName, Name, find_module, has_module
from specdiff.harness.sglang_adapter import absent, releases
from specdiff.harness.sglang_adapter.launch_recorders import FA4_KERNEL, launches_fa4

_CAPACITY = "sglang.srt.utils.device:get_nvgpu_memory_capacity"
_FA4_IMPORT_ERROR = Name(f"{FA4_KERNEL.partition(':')[0]}:_flash_attn_import_error")


def tap_real_kernels(backends: Collection[str]) -> None:
    absent.replace_serving_modules()
    skip_tuning()
    with suppress(MissingName):  # Only for speed: it runs nvidia-smi whenever a server starts.
        decorate(_CAPACITY, cache).apply()
    if not {"fa3", "dsa", "flashmla"}.isdisjoint(backends):
        if not has_module("sgl_fa3"):  # The same kernels, before they got their own package.
            replace_module("sgl_fa3", importlib.import_module("sgl_kernel.flash_attn"))
        _tap("sgl_fa3:flash_attn_with_kvcache", flash3.launch_of)
    if launches_fa4(backends):
        if not Name(FA4_KERNEL).get():
            reason = _FA4_IMPORT_ERROR.find()
            raise ImportError(f"SGLang could not load FA4: {reason or 'it is absent'}") from reason
        _tap(FA4_KERNEL, flash4.launch_of)
    if not {"fa3", "fa4"}.isdisjoint(backends):  # SGLang would import it in each worker.
        find_module("sglang.srt.layers.attention.flashattention_backend")
    if not {"flashinfer", "flashmla", "trtllm_mha", "trtllm_mla"}.isdisjoint(backends):
        decorate("flashinfer.jit.core:run_ninja", by_content).apply()
    if "flashinfer" in backends:
        plan = "flashinfer.prefill:BatchPrefillWithPagedKVCacheWrapper.begin_forward"
        decorate(plan, tapped_plan).apply()
    if "trtllm_mha" in backends:
        _tap("flashinfer.decode:trtllm_batch_decode_with_kv_cache", trtllm.launch_of)
        _tap("flashinfer.prefill:trtllm_batch_context_with_kv_cache", trtllm.launch_of)
        if releases.shows(markers.TRTLLM_FMHA_V2):
            _tap("flashinfer.prefill:trtllm_fmha_v2_prefill", fmha_v2.launch_of)
            decorate("flashinfer.prefill:trtllm_fmha_v2_prefill", compiling_on_demand).apply()


def _tap(place: str, launch_of: Callable[..., Launch | None]) -> None:
    decorate(place, partial(tapped, launch_of=launch_of)).apply()
