"""Replaces the kernels that SGLang calls with stand-ins, for the life of an emulating worker."""

from collections.abc import Iterator
from functools import partial

from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends import markers
from specdiff.harness.device.cpu_torch import CPUTorch
from specdiff.harness.environment.releases import is_older
from specdiff.harness.faults import Stub
from specdiff.harness.hooks import Hook, install_for, replace, replace_in, returning
from specdiff.harness.kernels import flash3, flash4, flashinfer, fmha_v2, small, trtllm, trtllm_mla
from specdiff.harness.kernels.interpreter import prepare_interpreter
from specdiff.harness.names import Name, find_module
from specdiff.harness.sglang_adapter import absent, releases
from specdiff.harness.sglang_adapter.cuda_branches import take_cuda_branches
from specdiff.harness.sglang_adapter.launch_recorders import FA3_MODULES, FA4_KERNEL

_ATTENTION, _KERNELS = "sglang.srt.layers.attention", "sglang.kernels.ops"
_DEEPSEEK = "sglang.srt.models.deepseek_common"
_ASK_FOR_HARDWARE = (
    *(f"{_ATTENTION}.attention_registry", f"{_ATTENTION}.flashattention_backend"),
    *(f"{_ATTENTION}.{name}_backend" for name in ("flashinfer", "flashinfer_mla", "trtllm_mha")),
    f"{_DEEPSEEK}.attention_backend_handler",
    *(f"{_KERNELS}.attention.flash_attention_v3", "sglang.jit_kernel.flash_attention_v3"),
)
_OVERRIDE_PLATFORM = Name("sglang.srt.runtime_context:override_platform")


def install_stand_ins(architecture: Architecture) -> None:
    prepare_interpreter()
    absent.replace_absent_packages()
    take_cuda_branches(architecture)
    for backends, hooks in _stand_ins(architecture):
        install_for(backends.split(" "), hooks)
    for module in _ASK_FOR_HARDWARE:
        for hook in hardware_answers(module, architecture):
            hook.apply()
    if override_platform := _OVERRIDE_PLATFORM.find():
        major, minor = architecture.capability
        generation = {"is_sm90": major == 9, "is_sm100": major == 10, "is_sm120": major == 12}
        generation["is_blackwell"] = major >= 10
        override_platform(**generation, device_sm=10 * major + minor).install()


def _stand_ins(architecture: Architecture) -> Iterator[tuple[str, list[Hook]]]:
    """The helper kernels come first, before the modules that import them by name are loaded."""
    yield "", _small_kernels()
    yield "trtllm_mla", [returning(f"{_KERNELS}.attention.fixup_zero_kv:_jit_fixup_module")]
    yield "fa3 dsa", _fa3(architecture)
    yield "fa3 fa4", _fa4(architecture)
    yield "flashinfer flashmla trtllm_mla", _flashinfer()
    yield from _trtllm(architecture)
    prefill = f"{_DEEPSEEK}.attention_forward_methods.forward_mha"
    yield "mla", replace_in(prefill, concat_mla_k=trtllm_mla.concat_mla_k, _is_cuda=True)
    if is_older(releases.root()):
        yield "mla", replace_in(prefill, merge_state_v2=flash3.merge_state_v2)
    yield "", replace_in(f"{_ATTENTION}.merge_state", merge_state_v2=flash3.merge_state_v2)


def _small_kernels() -> list[Hook]:
    fast_topk, pools = Name("sglang.srt.utils:fast_topk").get(), "sglang.srt.mem_cache.memory_pool"
    return [
        *replace_in("sgl_kernel", merge_state_v2=flash3.merge_state_v2, fast_topk=fast_topk),
        # A dependent launch only starts a kernel early, and the interpreter has no such thing.
        returning("sgl_kernel.utils:is_arch_support_pdl", False),
        replace(f"{_KERNELS}.attention.clamp_position:clamp_position_cuda", small.clamp_position),
        replace(f"{_KERNELS}.attention.utils:concat_mla_absorb_q", small.concat_mla_absorb_q),
        returning(f"{pools}:can_use_store_cache", True),
        replace(f"{pools}:store_cache", small.store_cache),
    ]


def _fa3(architecture: Architecture) -> list[Hook]:
    names = ("flash_attn_with_kvcache", "flash_attn_varlen_func", "get_scheduler_metadata")
    supported = f"{_KERNELS}.attention.flash_attention_v3:_is_fa3_supported"
    return [
        *(replace(f"{module}:{n}", getattr(flash3, n)) for module in FA3_MODULES for n in names),
        returning(supported, architecture == Architecture.HOPPER),
    ]


def _fa4(architecture: Architecture) -> list[Hook]:
    kernel = partial(
        flash4.flash_attn_varlen_func,
        architecture,
        loads_small_tiles=releases.fa4_loads_small_tiles(),
        wide_heads=releases.shows(markers.FA4_WIDE_HEADS_ON_HOPPER),
        casts_fp8=releases.shows(markers.FA4_FP8_ON_HOPPER),
        pages_on_sm120=releases.shows(markers.FA4_ON_SM120),
    )
    dedicated = f"{_KERNELS}.attention.flash_attention_v4:_uses_dedicated_hd256_kernel"
    on_blackwell = architecture == Architecture.BLACKWELL
    hooks = [replace(FA4_KERNEL, kernel), returning(dedicated, on_blackwell)]
    if architecture == Architecture.SM120:
        # Its launcher needs CuTe. With no launch ever cached, each call reaches the stand-in.
        dispatch = f"{_KERNELS}.attention.fa4_sm120.dispatch"
        host = Stub(try_paged=lambda **_: None)
        hooks.append(returning(f"{dispatch}:get_forward_host", host))
        hooks.append(returning(f"{dispatch}:get_forward_arch", 120))
    return hooks


def _flashinfer() -> list[Hook]:
    both = {"torch": CPUTorch(), "BatchPrefillWithRaggedKVCacheWrapper": flashinfer.RaggedPrefill}
    return [
        *replace_in(
            f"{_ATTENTION}.flashinfer_backend",
            **both,
            BatchPrefillWithPagedKVCacheWrapper=flashinfer.PagedPrefill,
            BatchDecodeWithPagedKVCacheWrapper=flashinfer.PagedDecode,
            fast_decode_plan=flashinfer.fast_decode_plan,
            merge_state=flashinfer.merge_state,
            _safe_merge_state=flashinfer.merge_state,
        ),
        *replace_in(
            f"{_ATTENTION}.flashinfer_mla_backend",
            **both,
            BatchMLAPagedAttentionWrapper=flashinfer.PagedMLA,
        ),
    ]


def _trtllm(architecture: Architecture) -> Iterator[tuple[str, list[Hook]]]:
    new = releases.shows(markers.FLASHINFER_0_7)
    decode = partial(trtllm.batch_decode, architecture, widest_xqa_head=512 if new else 256)
    decode_mla = partial(trtllm_mla.batch_decode, architecture=architecture, aligns_tables=not new)
    prefill_mla = partial(trtllm_mla.ragged_attention, architecture=architecture)
    package = Stub(
        decode=Stub(
            trtllm_batch_decode_with_kv_cache=decode,
            trtllm_batch_decode_with_kv_cache_mla=decode_mla,
        ),
        prefill=Stub(
            trtllm_batch_context_with_kv_cache=partial(trtllm.batch_context, architecture),
            trtllm_fmha_v2_prefill=partial(fmha_v2.prefill, architecture),
            trtllm_ragged_attention_deepseek=prefill_mla,
        ),
        # These only size a scratch buffer, which the stand-ins do not use.
        utils=Stub(
            get_device_sm_count=lambda device: 1,
            get_trtllm_gen_multi_ctas_kv_counter_bytes=lambda *sizes: 1,
        ),
    )
    mha, mla = f"{_ATTENTION}.trtllm_mha_backend", f"{_ATTENTION}.trtllm_mla_backend"
    store = f"{_KERNELS}.kvcache.fused_fp8_qkv_kv_cache:fused_fp8_qkv_kv_cache"
    yield "trtllm_mha", [replace(f"{mha}:flashinfer", package)]
    yield "trtllm_mla", [
        *replace_in(mla, flashinfer=package, DEFAULT_WORKSPACE_SIZE_MB=0),
        replace(f"{mla}:fixup_zero_kv_rows", trtllm_mla.fixup_zero_kv_rows),
        # SGLang has unfused code for where these kernels cannot be built.
        returning(f"{mla}:can_use_set_mla_kv_concat_q", False),
        returning(f"{mla}:can_use_set_mla_kv_concat_q_fp8", False),
    ]  # fmt: skip
    yield "trtllm_mha", [replace(store, trtllm.fused_fp8_qkv_kv_cache)]


def hardware_answers(module: str, architecture: Architecture) -> list[Hook]:
    """Answers those questions about the GPU that one SGLang module has imported."""
    answers: dict[str, object] = {
        "get_device_capability": architecture.capability,
        "is_sm90_supported": architecture == Architecture.HOPPER,
        "is_sm100_supported": architecture == Architecture.BLACKWELL,
        "is_sm100_or_sm110_supported": architecture == Architecture.BLACKWELL,
        "is_sm120_supported": architecture == Architecture.SM120,
    }
    spelled = {Name(f"sglang.srt.utils:{name}").attribute: value for name, value in answers.items()}
    asked = (name for name in spelled if hasattr(find_module(module), name))
    return [returning(f"{module}:{name}", spelled[name]) for name in asked]
