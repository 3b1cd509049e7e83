"""The backends that come with specdiff. A refusal names the check that it mirrors."""

from dataclasses import replace

from specdiff.cases.validity import MLA_HEAD_DIM
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends import compiled, markers
from specdiff.harness.backends.record import NO_KERNEL, Backend, Detour, Refusal, When
from specdiff.harness.kernels.head_sizes import FMHA_V2_HEAD_SIZES, TRTLLM_GEN_HEAD_SIZES
from specdiff.reference.modes import PREFILL_MODES, Mode

HOPPER, BLACKWELL, SM120 = Architecture.HOPPER, Architecture.BLACKWELL, Architecture.SM120
_PREFILL = tuple(PREFILL_MODES)
_PREFILLING = (*sorted(PREFILL_MODES), Mode.DLLM_EXTEND)
_AFTER_PREFILL = tuple(mode for mode in Mode if mode not in _PREFILLING)
# Under speculation, these give a decode kernel more than one query a row.
_SEVERAL_QUERIES = (Mode.TARGET_VERIFY, Mode.DRAFT_EXTEND_V2, Mode.IDLE)
_DIFFUSION = (Mode.DLLM_EXTEND,)
_ONE_SHAPE = "dtype=bfloat16,kv_dtype=auto,q_heads=8,kv_heads=2,head_dim=128,v_head_dim=128"
_PLAIN_FLOAT16 = "dtype=float16,kv_dtype=auto"
_WIDE, _E5M2 = "mla=0,head_dim>256", "kv_dtype=fp8_e5m2"

_NO_DLLM = When(modes=_DIFFUSION).refuse(
    "it has no branch for diffusion models, which SGLang moves to another backend"
    " (_dllm_attention_backend)"
)
_NO_ENCODER_DIFFUSION_GRAPHS = When("execution=graph,bidirectional_decoder=0", _DIFFUSION).refuse(
    "with graphs, ENCODER_ONLY diffusion models go to flashinfer (_dllm_attention_backend)"
)
_NO_DIFFUSION_DECODERS = When("bidirectional_decoder=1", _DIFFUSION).refuse(
    "SGLang moves DiffusionGemma, the diffusion model with DECODER_BIDIRECTIONAL layers, to triton"
    " (_dllm_attention_backend)"
)
_NO_PAGED_LOCAL_TREES = When("local=1,topk>1,page_size>1", (Mode.TARGET_VERIFY, Mode.IDLE)).refuse(
    "FlashAttention asserts page size 1 for tree verify on a model with window or chunked layers"
    " (_init_sliding_window_attn_spec_metadata)"
)

_NO_PAGED_NGRAM_TREES = When("algorithm=ngram,topk>1,page_size>1").refuse(
    "NGRAM takes a breadth over 1 with pages only on flashinfer (_handle_ngram)"
)
_NO_FROZEN_TREES = When("algorithm=frozen_kv_mtp,topk>1").refuse(
    "a frozen draft grows trees only on triton and trtllm_mha (_init_draft_attn_backend)"
)

_NO_UNO = When("algorithm=uno").refuse("UNO runs only on fa3 (_handle_uno)")
_NO_COMPACT_DFLASH = When("algorithm=dflash,compact=1", (Mode.LOOP,)).refuse(
    "DFLASH takes no compact verify on this backend (DFlashWorkerV2.init_attention_backends)"
)

_FA3_HEAD_SIZES = tuple(
    When(f"unequal_heads=1,{sizes}").refuse(
        "FA3 takes unequal head sizes only with K up to 64, or as 192/128 (mha_fwd)"
    )
    for sizes in ("head_dim>64,head_dim<=128", "head_dim>128,v_head_dim!=128", "head_dim>192")
)
_FA4_SM100_HEAD_SIZES = (
    When("head_dim=256,v_head_dim=256", on=(BLACKWELL,)).refuse(
        "on SM100, FA4's kernel for heads of 256 takes no seqused_k (_flash_attn_fwd)"
    ),
    *(
        When(f"mla=0,{sizes}", on=(BLACKWELL,)).refuse(
            "on SM100, FA4's only other large heads are 192/128 (_validate_head_dims)"
        )
        for sizes in ("v_head_dim>128", "head_dim>128,head_dim!=192", "head_dim=192,v_head_dim<128")
    ),
)


def _no_late_trees(backend_file: str) -> Refusal:
    late = When("late_tree=1", (Mode.TARGET_VERIFY,), unless=markers.takes_late_trees(backend_file))
    return late.refuse("it does not implement update_verify_buffers_to_fill_after_draft")


def _pages_outside(low: int, high: int, reason: str) -> list[Refusal]:
    outside = (When(f"page_size<{low}"), When(f"page_size>{high}"))
    return [pages.refuse(f"{reason} (_mla_backend_page_constraints)") for pages in outside]


def _head_sizes_other_than(*sizes: int) -> str:
    return ",".join(f"head_dim!={size}" for size in sizes)


FA3 = Backend(
    "fa3",
    compiles=compiled.fa3,
    kernel="FA3",
    classes=("FlashAttentionBackend",),
    detours=(Detour("FA3's heads stop at 256, so FA4 runs wider ones", ("FA4",), _WIDE),),
    source="srt/layers/attention/flashattention_backend.py",
    needs=("sgl_kernel",),
    refusals=(
        When(on=(BLACKWELL, SM120)).refuse(
            "FA3 needs SM80 to SM90 (create_flashattention_v3_backend)"
        ),
        _NO_DLLM,
        _NO_PAGED_LOCAL_TREES,
        _NO_PAGED_NGRAM_TREES,
        _NO_FROZEN_TREES,
        _no_late_trees("flashattention_backend.py"),
        *_FA3_HEAD_SIZES,
        When(_E5M2).refuse(
            "SGLang moves an e5m2 cache to triton (_attention_backend_fa3_fp8_fallback)"
        ),
        When(_WIDE, unless=markers.FA3_HANDS_WIDE_HEADS_TO_FA4).refuse(
            "FA3's heads end at 256 (mha_fwd)"
        ),
        When(f"{_WIDE},{_PLAIN_FLOAT16}").refuse(
            "fa3 takes no float16 cache with heads of 512 (FlashAttentionBackend.__init__)"
        ),
    ),
)

FA4 = Backend(
    "fa4",
    compiles=compiled.fa4,
    kernel="FA4",
    classes=("FlashAttentionBackend",),
    source="srt/layers/attention/flashattention_backend.py",
    needs=("sgl_kernel", "cutlass", "quack"),
    cases_per_deployment=8,
    few_kernels=f"{_ONE_SHAPE},sinks=0,softcap=0",
    refusals=(
        When(on=(SM120,), unless=markers.FA4_ON_SM120).refuse(
            "FA4 has no paged kernel for SM120 (_flash_attn_fwd)"
        ),
        _NO_DLLM,
        _NO_PAGED_LOCAL_TREES,
        _NO_PAGED_NGRAM_TREES,
        _NO_FROZEN_TREES,
        _NO_UNO,
        _no_late_trees("flashattention_backend.py"),
        replace(
            When("topk>1,page_size>1", (Mode.LOOP,)).refuse(
                "fa4 takes paged trees only beside another backend (_handle_eagle_family)"
            ),
            only_alone=True,
        ),
        When("chunk>0").refuse("SGLang refuses fa4 for Llama 4, the model with chunked layers"),
        When("kv_dtype!=auto,mla=0", on=(HOPPER,), unless=markers.FA4_FP8_ON_HOPPER).refuse(
            "FA4 takes FP8 only on SM100 (_flash_attn_fwd)"
        ),
        *(
            When(f"mla=0,kv_dtype!=auto,{other}", on=(HOPPER,)).refuse(
                "on Hopper, FA4's only FP8 cache is e4m3 with heads of 256 or 512"
                " (_check_fp8_kv_dequant_args)"
            )
            for other in (_E5M2, "head_dim<256", "unequal_heads=1")
        ),
        When("kv_dtype!=auto,mla=0", on=(SM120,)).refuse(
            "FA4 takes no FP8 on SM120 (_flash_attn_fwd)"
        ),
        When(_WIDE, on=(HOPPER,), unless=markers.FA4_WIDE_HEADS_ON_HOPPER).refuse(
            "on Hopper, FA4's heads end at 256 (_validate_head_dims)"
        ),
        When(_WIDE, on=(SM120,)).refuse(
            "heads of 512 exceed SM120's shared memory (FlashAttentionForwardSm120.can_implement)"
        ),
        *_FA4_SM100_HEAD_SIZES,
        When("mla=1", _AFTER_PREFILL, on=(HOPPER, SM120)).refuse(
            "FA4 runs absorbed MLA only on SM100 (_flash_attn_fwd)"
        ),
        When("page_size!=128,topk<=1,mla=0", on=(BLACKWELL,)).refuse(
            "on SM100 SGLang sets fa4's page size to 128 (_fa4_page_constraint)"
        ),
    ),
)

_FMHA_V2_REFUSALS = (
    When(modes=_PREFILL, on=(HOPPER, SM120), unless=markers.TRTLLM_FMHA_V2).refuse(
        "trtllm_mha prefills only on SM100 (_handle_attention_backend_compatibility)"
    ),
    When("kv_dtype=fp8_e4m3", _PREFILLING, on=(SM120,)).refuse(
        "on SM120, trtllm_mha prefills with no FP8 cache (handle_attention_backend_compatibility)"
    ),
    *(
        When(_head_sizes_other_than(*sizes), _PREFILLING, on=(architecture,)).refuse(
            f"here FMHAv2 has heads of {', '.join(map(str, sizes))} (generate_jit_sources)"
        )
        for architecture, sizes in FMHA_V2_HEAD_SIZES.items()
    ),
)
_XQA_REFUSALS = (
    When(_WIDE, _AFTER_PREFILL, on=(HOPPER, SM120), unless=markers.FLASHINFER_0_7).refuse(
        "XQA's heads end at 256 (gen_xqa_module)"
    ),
    When(f"{_WIDE},topk>0", _SEVERAL_QUERIES, on=(HOPPER, SM120)).refuse(
        "with heads of 512, XQA takes one query a row (gen_xqa_module)"
    ),
    When(f"{_WIDE},group_size>16", _AFTER_PREFILL, on=(HOPPER, SM120)).refuse(
        "with heads of 512, XQA takes groups of up to 16 (gen_xqa_module)"
    ),
)

TRTLLM_MHA = Backend(
    "trtllm_mha",
    compiles=compiled.trtllm_mha,
    kernel="TRT-LLM",
    classes=("TRTLLMHAAttnBackend",),
    detours=(
        Detour("TRT-LLM's decode kernels have no logit cap", ("FA3", NO_KERNEL), "softcap>0"),
        Detour("FMHAv2 sums float16 in 16 bits", ("FA3", NO_KERNEL), _PLAIN_FLOAT16, _PREFILLING),
    ),
    source="srt/layers/attention/trtllm_mha_backend.py",
    needs=("sgl_kernel", "flashinfer"),
    cases_per_deployment=16,
    few_kernels=f"{_ONE_SHAPE},page_size=32,steps<=3",
    sink_dtype="float32",
    refusals=(
        replace(_NO_DLLM, unless=markers.TRTLLM_BOTH_WAYS),
        _NO_ENCODER_DIFFUSION_GRAPHS,
        _NO_DIFFUSION_DECODERS,
        _NO_UNO,
        When("mla=1").refuse("trtllm_mha refuses MLA models (create_trtllm_mha_backend)"),
        *_FMHA_V2_REFUSALS,
        *_XQA_REFUSALS,
        *(
            when.refuse(
                "SGLang moves a block draft that is not causal to another backend"
                " (_resolve_dflash_draft_attention_backend)"
            )
            for when in (
                When("block_draft=1,causal_block=0", (Mode.LOOP,)),
                When("block_draft=1,bidirectional=1"),
            )
        ),
        When("compact=1", on=(HOPPER, SM120)).refuse(
            "XQA takes no rows of different widths (_assert_ragged_verify_supported)"
        ),
        When("topk>1").refuse("trtllm_mha takes only topk 1 (_handle_eagle_family)"),
        *_pages_outside(16, 128, "trtllm_mha takes pages of 16 to 128"),
        When("page_size=128,group_size=1", on=(BLACKWELL,)).refuse(
            "trtllm-gen takes pages of 128 only with grouped heads (TRTLLMHAAttnBackend.__init__)"
        ),
        When(_head_sizes_other_than(*TRTLLM_GEN_HEAD_SIZES), on=(BLACKWELL,)).refuse(
            "trtllm-gen has heads of 64, 128, 256 and 512 (trtllm_gen_mha_serves_head_dims)"
        ),
        When("bidirectional=1,window>0").refuse(
            "TRT-LLM's prefill takes a window only if causal"
            " (trtllm_batch_context_with_kv_cache, trtllm_fmha_v2_prefill)"
        ),
        When("unequal_heads=1").refuse("TRT-LLM's kernels take one head size for K and V"),
        When(_E5M2).refuse("TRT-LLM has no kernel for an e5m2 cache, though SGLang does not check"),
    ),
)

TRITON = Backend(
    "triton",
    compiles=compiled.triton,
    quick_if_emulated="seq_len<70,batch_size<3,topk<4,steps<4,q_heads<=4",
    kernel="Triton",
    classes=("TritonAttnBackend",),
    source="srt/layers/attention/triton_backend.py",
    needs=("sgl_kernel",),
    cases_per_deployment=4,
    splits_rope=False,
    refusals=(
        _NO_ENCODER_DIFFUSION_GRAPHS,
        _NO_COMPACT_DFLASH,
        _NO_PAGED_NGRAM_TREES,
        _NO_UNO,
    ),
)

FLASHINFER = Backend(
    "flashinfer",
    compiles=compiled.flashinfer,
    quick_if_emulated="seq_len<300,batch_size<4,topk<5,steps<4",
    kernel="FlashInfer",
    classes=("FlashInferAttnBackend", "FlashInferMLAAttnBackend"),
    detours=(
        Detour("FlashInfer's window has no right edge", (NO_KERNEL,), "bidirectional=1,window>0"),
    ),
    source="srt/layers/attention/flashinfer_backend.py",
    needs=("sgl_kernel", "flashinfer"),
    cases_per_deployment=32,
    refusals=(
        _no_late_trees("flashinfer_backend.py"),
        _NO_FROZEN_TREES,
        _NO_UNO,
        When("compact=1,execution=graph").refuse("it has no graph for a ragged verify"),
        replace(_NO_COMPACT_DFLASH, where=f"{_NO_COMPACT_DFLASH.where},mla=0"),
        When("sinks=1").refuse("SGLang refuses flashinfer for gpt-oss, the model with sinks"),
        When("chunk>0").refuse(
            "SGLang refuses flashinfer for Llama 4, the model with chunked layers"
        ),
        When("unequal_heads=1").refuse(
            "MiMo-V2, the model with unequal head sizes, passes sinks, which it does not take"
        ),
        When(_WIDE).refuse("SGLang refuses flashinfer for Gemma 4, the model with heads of 512"),
        _NO_DIFFUSION_DECODERS,
        When(_head_sizes_other_than(*range(64, MLA_HEAD_DIM + 1, 64))).refuse(
            "its head sizes are multiples of 64 (flashinfer_fa2_serves_head_dims)"
        ),
        When("mla=1,topk>1").refuse(
            "its MLA takes only topk 1 (FlashInferMLAMultiStepDraftBackend)"
        ),
        replace(
            When("mla=1,execution=graph", (Mode.DRAFT_EXTEND_V2,)).refuse(
                "SGLang captures no draft extend for its MLA (_capture_cuda_graphs)"
            ),
            falls_back=True,
        ),
        When("algorithm=multi_layer,mla=1,execution=graph").refuse(
            "its MLA raises for the draft extend that multi-layer EAGLE always captures"
        ),
    ),
)

TRTLLM_MLA = Backend(
    "trtllm_mla",
    kernel="TRT-LLM",
    classes=("TRTLLMMLABackend",),
    detours=(
        Detour("a prefill not in chunks falls back on FlashInfer", ("FlashInfer",), modes=_PREFILL),
    ),
    source="srt/layers/attention/trtllm_mla_backend.py",
    needs=("sgl_kernel", "flashinfer"),
    cases_per_deployment=4,
    refusals=(
        When(on=(HOPPER,)).refuse("trtllm_mla needs Blackwell (_mla_kv_cache_dtype_checks)"),
        When(_E5M2).refuse("trtllm_mla takes no e5m2 cache (_mla_kv_cache_dtype_checks)"),
        _NO_DLLM,
        _NO_UNO,
        _no_late_trees("trtllm_mla_backend.py"),
        When("block_draft=1", (Mode.LOOP,)).refuse(
            "SGLang moves a block draft without MLA to another backend"
            " (_resolve_dflash_draft_attention_backend)"
        ),
        When("mla=0").refuse("trtllm_mla takes only MLA models (create_trtllm_mla_backend)"),
        When("topk>1").refuse("trtllm_mla takes only topk 1 (FlashInferMLAMultiStepDraftBackend)"),
        When(modes=_PREFILL, on=(SM120,)).refuse(
            "its prefill kernel needs SM100 (TllmGenFmhaRunner)"
        ),
        When("q_heads!=128", on=(SM120,)).refuse("on SM120, XQA's MLA takes 128 heads (xqa_mla)"),
        When("topk>0", _SEVERAL_QUERIES, on=(SM120,)).refuse(
            "on SM120, XQA's MLA takes one query a row (trtllm_batch_decode_with_kv_cache_mla)"
        ),
        When("dtype=float16").refuse("trtllm-gen's MLA kernels return bfloat16 only"),
        *_pages_outside(32, 64, "trtllm_mla takes pages of 32 or 64"),
    ),
)

_OF_FLASHMLAS_USERS = (
    When(unless=markers.FLASH_MLA_INTERFACE).refuse(
        "specdiff cannot drive it on an SGLang this old"
    ),
    _NO_DLLM,
    _NO_UNO,
    When("block_draft=1,bidirectional=1").refuse("a block draft has no MLA"),
    When("topk>1").refuse(
        "a server takes paged trees only on other backends (_handle_eagle_family)"
    ),
    When(_E5M2).refuse("FlashMLA's only FP8 cache is e4m3"),
    *_pages_outside(64, 64, "its pages have 64 slots"),
)

FLASHMLA = Backend(
    "flashmla",
    compiles=compiled.flashmla,
    quick_if_emulated="seq_len<300,batch_size<4,steps<4",
    kernel="FlashMLA",
    classes=("FlashMLABackend",),
    detours=(Detour("its prefill is FlashInfer's", ("FlashInfer",), modes=_PREFILL),),
    source="srt/layers/attention/flashmla_backend.py",
    needs=("sgl_kernel", "flashinfer"),
    splits_rope=False,
    drafts_blocks_on_fa3=True,
    refusals=(
        *_OF_FLASHMLAS_USERS,
        _no_late_trees("flashmla_backend.py"),
        When(on=(BLACKWELL, SM120)).refuse("FlashMLA's dense decode needs Hopper"),
        When("mla=0").refuse("flashmla takes only MLA models"),
        When("dtype=float16,kv_dtype!=auto").refuse("with FP8, FlashMLA returns bfloat16 only"),
        When(modes=(Mode.MIXED, Mode.SPLIT_PREFILL)).refuse(
            "it takes a prefill only as extend, as which a mixed batch comes (EagerRunner)"
        ),
    ),
)

DSA = Backend(
    "dsa",
    compiles=compiled.dsa,
    quick_if_emulated="seq_len<300,batch_size<4,steps<5",
    kernel="FA3",
    classes=("DeepseekSparseAttnBackend",),
    detours=(
        Detour("a long prefill is FlashMLA's", ("FlashMLA",), modes=_PREFILL),
        Detour("only FlashMLA reads its FP8 cache", ("FlashMLA",), "kv_dtype!=auto"),
    ),
    source="srt/layers/attention/dsa_backend.py",
    needs=("sgl_kernel", "deep_gemm"),
    drafts_blocks_on_fa3=True,
    refusals=(
        *_OF_FLASHMLAS_USERS,
        _NO_COMPACT_DFLASH,
        When("sparse=0").refuse("dsa takes only sparse models (DeepseekSparseAttnBackend)"),
        When("dtype=float16").refuse(
            "SGLang never gives it a float16 cache (_dsa_kv_cache_dtype_default)"
        ),
        # The head size spares histories, whose toy model never prefills densely.
        When(f"q_heads=1,head_dim={MLA_HEAD_DIM}", _PREFILL).refuse(
            "its dense prefill needs two heads (forward_extend)"
        ),
        When(on=(BLACKWELL, SM120)).refuse("specdiff drives only Hopper's sparse kernels"),
    ),
)


def _bare_kernel(name: str, needs: tuple[str, ...], *refusals: Refusal) -> Backend:
    return Backend(
        name,
        driver="specdiff.harness.backends.flash_attn:run",
        needs=needs,
        compiles=compiled.bare_fa4 if "cutlass" in needs else None,
        cases_per_deployment=8,
        refusals=(
            *refusals,
            When(_WIDE).refuse("its heads end at 256"),
            When(modes=(Mode.IDLE, Mode.PREBUILT, Mode.SPLIT_PREFILL, Mode.DRAFT_DECODE)).refuse(
                "a bare kernel has no scheduler and no draft loop"
            ),
            When("algorithm!=eagle").refuse("a bare kernel knows no algorithm"),
            When("execution=graph").refuse("a bare kernel has no graph runner"),
            When("topk>1", (Mode.TARGET_VERIFY,)).refuse("the paged call takes no tree mask"),
            When("chunk>0").refuse("the driver does not pass chunks"),
            When("swa_pool=1").refuse("the driver does not pass a second pool"),
            When("mla=1").refuse("the driver does not pass MLA"),
            When("kv_dtype!=auto").refuse("the driver does not pass FP8"),
        ),
    )


_NO_SINKS = When("sinks=1").refuse("its kernel takes no sinks")
FLASH_ATTN = _bare_kernel(
    "flash_attn",
    ("flash_attn", "cutlass", "quack"),
    When(on=(SM120,)).refuse("FA4 has no paged kernel for SM120"),
    *_FA4_SM100_HEAD_SIZES,
)
FLASH_ATTN_3 = _bare_kernel(
    "flash_attn_3",
    ("flash_attn_interface",),
    When(on=(BLACKWELL, SM120)).refuse("FA3 needs Hopper"),
    _NO_SINKS,
    *_FA3_HEAD_SIZES,
)
FLASH_ATTN_2 = _bare_kernel(
    "flash_attn_2",
    ("flash_attn_2_cuda",),
    When("page_size<256").refuse("FA2 takes pages of a multiple of 256"),
    When("unequal_heads=1").refuse("FA2 takes one head size for K and V"),
    _NO_SINKS,
)

BUILT_IN = (
    *(FA3, FA4, TRTLLM_MHA, TRITON, FLASHINFER, TRTLLM_MLA, FLASHMLA, DSA),
    *(FLASH_ATTN, FLASH_ATTN_3, FLASH_ATTN_2),
)
