"""Replaces the kernels that SGLang calls: with stand-ins when emulating, with taps on a GPU."""

import importlib
import sys
from collections.abc import Callable, Collection
from functools import partial
from types import SimpleNamespace
from typing import Any

from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends import markers
from specdiff.harness.device.cpu_torch import CPUTorch
from specdiff.harness.kernels import flash3, flash4, flashinfer, fmha_v2, small, trtllm, trtllm_mla
from specdiff.harness.kernels.flashinfer_build import by_content
from specdiff.harness.kernels.fmha_v2_build import compiling_on_demand
from specdiff.harness.kernels.interpreter import prepare_interpreter
from specdiff.harness.kernels.launch import Launch
from specdiff.harness.kernels.taps import tapped, tapped_plan
from specdiff.harness.kernels.tuning import skip_tuning
from specdiff.harness.sglang_adapter import absent, releases
from specdiff.harness.sglang_adapter.cuda_branches import take_cuda_branches
from specdiff.harness.sglang_adapter.witnesses import FA3_MODULES, launches_fa4

_ATTENTION = "sglang.srt.layers.attention"
_KERNELS = "sglang.kernels.ops"
_DEEPSEEK = "sglang.srt.models.deepseek_common"
_ASKS_FOR_HARDWARE = (
    f"{_ATTENTION}.attention_registry",
    f"{_ATTENTION}.flashattention_backend",
    f"{_ATTENTION}.flashinfer_backend",
    f"{_ATTENTION}.flashinfer_mla_backend",
    f"{_ATTENTION}.trtllm_mha_backend",
    f"{_DEEPSEEK}.attention_backend_handler",
    f"{_KERNELS}.attention.flash_attention_v3",
    "sglang.jit_kernel.flash_attention_v3",
)


def _set(*modules: str, **names: object) -> None:
    """Sets the names in each of these modules that this SGLang has."""
    for found in filter(None, map(releases.module, modules)):
        vars(found).update(names)


def install_stand_ins(architecture: Architecture) -> None:
    prepare_interpreter()
    absent.replace_absent_packages()
    absent.tolerate_newer_transformers()
    absent.replace_serving_modules()
    take_cuda_branches(architecture)
    _small_kernels()
    _flash_attention(architecture)
    _flashinfer()
    _trtllm(architecture)
    mla_prefill = f"{_DEEPSEEK}.attention_forward_methods.forward_mha"
    _set(mla_prefill, merge_state_v2=flash3.merge_state_v2, concat_mla_k=trtllm_mla.concat_mla_k)
    releases.replace("_is_cuda", True)
    _set(f"{_ATTENTION}.merge_state", merge_state_v2=flash3.merge_state_v2)
    for module in _ASKS_FOR_HARDWARE:
        pretend_hardware(module, architecture)
    context = releases.module("sglang.srt.runtime_context")
    if override_platform := getattr(context, "override_platform", None):
        major, minor = architecture.capability
        generation = {"is_sm90": major == 9, "is_sm100": major == 10, "is_sm120": major == 12}
        generation["is_blackwell"] = major >= 10
        override_platform(**generation, device_sm=10 * major + minor).install()


def _small_kernels() -> None:
    """Replaces the helper kernels, before the modules that import them by name are loaded."""
    fast_topk = importlib.import_module("sglang.srt.utils").fast_topk
    _set("sgl_kernel", merge_state_v2=flash3.merge_state_v2, fast_topk=fast_topk)
    releases.replace("_jit_fixup_module", lambda dtype: None)
    # A dependent launch only starts a kernel early, and the interpreter has no such thing.
    _set("sgl_kernel.utils", is_arch_support_pdl=lambda: False)
    clamping = (f"{_KERNELS}.attention.clamp_position", "sglang.jit_kernel.clamp_position")
    _set(*clamping, clamp_position_cuda=small.clamp_position)
    utilities = (f"{_KERNELS}.attention.utils", f"{_ATTENTION}.utils")
    _set(*utilities, concat_mla_absorb_q=small.concat_mla_absorb_q)
    pools = "sglang.srt.mem_cache.memory_pool"
    _set(pools, can_use_store_cache=lambda *sizes: True, store_cache=small.store_cache)


def _flash_attention(architecture: Architecture) -> None:
    _set(
        *FA3_MODULES,
        flash_attn_with_kvcache=flash3.flash_attn_with_kvcache,
        flash_attn_varlen_func=flash3.flash_attn_varlen_func,
        get_scheduler_metadata=flash3.get_scheduler_metadata,
    )
    fa4 = partial(
        flash4.flash_attn_varlen_func,
        architecture,
        loads_small_tiles=releases.fa4_loads_small_tiles(),
        wide_heads=releases.shows(markers.FA4_WIDE_HEADS_ON_HOPPER),
        casts_fp8=releases.shows(markers.FA4_FP8_ON_HOPPER),
        pages_on_sm120=releases.shows(markers.FA4_ON_SM120),
    )
    releases.replace("_flash_attn_varlen_func", fa4)
    releases.replace("_uses_dedicated_hd256_kernel", lambda: architecture == Architecture.BLACKWELL)
    releases.replace("_is_fa3_supported", lambda *_, **__: architecture == Architecture.HOPPER)
    if architecture == Architecture.SM120:
        # Its launcher needs CuTe. With no launch ever cached, each call reaches the stand-in.
        _set(
            f"{_KERNELS}.attention.fa4_sm120.dispatch",
            get_forward_host=lambda arch: SimpleNamespace(try_paged=lambda **arguments: None),
            get_forward_arch=lambda device: 120,
        )


def _flashinfer() -> None:
    _set(
        f"{_ATTENTION}.flashinfer_backend",
        torch=CPUTorch(),
        BatchPrefillWithRaggedKVCacheWrapper=flashinfer.RaggedPrefill,
        BatchPrefillWithPagedKVCacheWrapper=flashinfer.PagedPrefill,
        BatchDecodeWithPagedKVCacheWrapper=flashinfer.PagedDecode,
        fast_decode_plan=flashinfer.fast_decode_plan,
        merge_state=flashinfer.merge_state,
    )
    releases.replace("_safe_merge_state", flashinfer.merge_state)
    _set(
        f"{_ATTENTION}.flashinfer_mla_backend",
        torch=CPUTorch(),
        BatchPrefillWithRaggedKVCacheWrapper=flashinfer.RaggedPrefill,
        BatchMLAPagedAttentionWrapper=flashinfer.PagedMLA,
    )


def _trtllm(architecture: Architecture) -> None:
    new = releases.shows(markers.FLASHINFER_0_7)
    decode = partial(trtllm.batch_decode, architecture, widest_xqa_head=512 if new else 256)
    decode_mla = partial(trtllm_mla.batch_decode, architecture=architecture, aligns_tables=not new)
    prefill_mla = partial(trtllm_mla.ragged_attention, architecture=architecture)
    package = SimpleNamespace(
        decode=SimpleNamespace(
            trtllm_batch_decode_with_kv_cache=decode,
            trtllm_batch_decode_with_kv_cache_mla=decode_mla,
        ),
        prefill=SimpleNamespace(
            trtllm_batch_context_with_kv_cache=partial(trtllm.batch_context, architecture),
            trtllm_fmha_v2_prefill=partial(fmha_v2.prefill, architecture),
            trtllm_ragged_attention_deepseek=prefill_mla,
        ),
        # These only size a scratch buffer, which the stand-ins do not use.
        utils=SimpleNamespace(
            get_device_sm_count=lambda device: 1,
            get_trtllm_gen_multi_ctas_kv_counter_bytes=lambda *sizes: 1,
        ),
    )
    _set(f"{_ATTENTION}.trtllm_mha_backend", flashinfer=package)
    _set(
        f"{_ATTENTION}.trtllm_mla_backend",
        flashinfer=package,
        DEFAULT_WORKSPACE_SIZE_MB=0,
        fixup_zero_kv_rows=trtllm_mla.fixup_zero_kv_rows,
        # SGLang has unfused code for where these kernels cannot be built.
        can_use_set_mla_kv_concat_q=lambda *sizes: False,
        can_use_set_mla_kv_concat_q_fp8=lambda: False,
    )
    fused = f"{_KERNELS}.kvcache.fused_fp8_qkv_kv_cache"
    _set(fused, fused_fp8_qkv_kv_cache=trtllm.fused_fp8_qkv_kv_cache)


def pretend_hardware(module: str, architecture: Architecture) -> None:
    """Answers one SGLang module's questions about the GPU."""
    answers: dict[str, object] = {
        "get_device_capability": architecture.capability,
        "is_sm90_supported": architecture == Architecture.HOPPER,
        "is_sm100_supported": architecture == Architecture.BLACKWELL,
        "is_sm100_or_sm110_supported": architecture == Architecture.BLACKWELL,
        "is_sm120_supported": architecture == Architecture.SM120,
    }
    names = getattr(releases.module(module), "__dict__", {})
    for question in answers.keys() & names.keys():
        names[question] = lambda *args, answer=answers[question], **kwargs: answer


def tap_real_kernels(backends: Collection[str]) -> None:
    def tap(modules: tuple[str, ...], name: str, launch_of: Callable[..., Launch | None]) -> None:
        module = releases.module(*modules)
        if (kernel := getattr(module, name, None)) is None:
            reason = getattr(module, releases.spelling("_flash_attn_import_error"), None)
            message = f"{modules[0]} could not load its kernel: {reason or 'it is absent'}"
            raise ImportError(message, name=modules[0]) from reason
        setattr(module, name, tapped(kernel, launch_of))

    absent.replace_serving_modules()
    skip_tuning()
    if not {"fa3", "dsa", "flashmla"}.isdisjoint(backends):
        if not releases.module("sgl_fa3"):  # The same kernels, before they got their own package.
            sys.modules["sgl_fa3"] = importlib.import_module("sgl_kernel.flash_attn")
        tap(FA3_MODULES, "flash_attn_with_kvcache", flash3.launch_of)
    if launches_fa4(backends) and (place := releases.inventory().find("_flash_attn_varlen_func")):
        module, _, name = place.partition(":")
        tap((module,), name, flash4.launch_of)
    if not {"fa3", "fa4"}.isdisjoint(backends):  # SGLang would import it in each worker.
        releases.module(f"{_ATTENTION}.flashattention_backend")
    if not {"flashinfer", "flashmla", "trtllm_mha", "trtllm_mla"}.isdisjoint(backends):
        builder: Any = importlib.import_module("flashinfer.jit.core")
        builder.run_ninja = by_content(builder.run_ninja)
    if "flashinfer" in backends:
        paged = importlib.import_module("flashinfer.prefill").BatchPrefillWithPagedKVCacheWrapper
        paged.begin_forward = tapped_plan(paged.begin_forward)
    if "trtllm_mha" in backends:
        tap(("flashinfer.decode",), "trtllm_batch_decode_with_kv_cache", trtllm.launch_of)
        tap(("flashinfer.prefill",), "trtllm_batch_context_with_kv_cache", trtllm.launch_of)
        if releases.shows(markers.TRTLLM_FMHA_V2):
            tap(("flashinfer.prefill",), "trtllm_fmha_v2_prefill", fmha_v2.launch_of)
            prefill = importlib.import_module("flashinfer.prefill")
            lazy = compiling_on_demand(prefill.trtllm_fmha_v2_prefill)
            _set("flashinfer.prefill", trtllm_fmha_v2_prefill=lazy)
