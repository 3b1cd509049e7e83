"""The backends that come with specdiff. A refusal names the check that it mirrors."""

from specdiff.cases.case import PREFILL_MODES
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.record import Backend, Refusal
from specdiff.reference.modes import Mode

HOPPER, BLACKWELL, SM120 = Architecture.HOPPER, Architecture.BLACKWELL, Architecture.SM120

_NO_DLLM = Refusal(
    "it has no branch for diffusion models, which SGLang moves to flashinfer"
    " (_dllm_attention_backend)",
    modes=(Mode.DLLM_EXTEND,),
)
_NO_PAGED_LOCAL_TREES = Refusal(
    "FlashAttention asserts page size 1 for tree verify on a model with window or chunked layers"
    " (_init_sliding_window_attn_spec_metadata)",
    "local=1,topk>1,page_size>1",
    (Mode.TARGET_VERIFY, Mode.IDLE),
)

_NO_LATE_TREES = Refusal(
    "FlashAttention does not implement update_verify_buffers_to_fill_after_draft",
    "late_tree=1",
    (Mode.TARGET_VERIFY,),
)

FA3 = Backend(
    "fa3",
    needs=("sgl_kernel",),
    refusals=(
        Refusal(
            "FA3 needs SM80 to SM90 (create_flashattention_v3_backend)",
            architectures=(BLACKWELL, SM120),
        ),
        _NO_DLLM,
        _NO_PAGED_LOCAL_TREES,
        _NO_LATE_TREES,
        *(
            Refusal(
                "FA3 takes unequal head sizes only with K up to 64, or as 192/128 (mha_fwd)",
                f"unequal_heads=1,{sizes}",
            )
            for sizes in (
                "head_dim>64,head_dim<=128",
                "head_dim>128,v_head_dim!=128",
                "head_dim>192",
            )
        ),
    ),
)

FA4 = Backend(
    "fa4",
    needs=("sgl_kernel", "cutlass", "quack"),
    cases_per_deployment=8,
    refusals=(
        Refusal("FA4 has no paged kernel for SM120 (_flash_attn_fwd)", architectures=(SM120,)),
        _NO_DLLM,
        _NO_PAGED_LOCAL_TREES,
        _NO_LATE_TREES,
        Refusal("SGLang refuses fa4 for Llama 4, the model with chunked layers", "chunk>0"),
        Refusal("FA4 takes FP8 only on SM100 (_flash_attn_fwd)", "kv_dtype!=auto", (), (HOPPER,)),
        *(
            Refusal(
                "on SM100, FA4's only large heads are 192/128 and 256/256 (_validate_head_dims)",
                f"mla=0,{sizes}",
                architectures=(BLACKWELL,),
            )
            for sizes in (
                "v_head_dim>128,v_head_dim<256",
                "v_head_dim=256,head_dim<256",
                "head_dim>128,head_dim!=192,v_head_dim<=128",
                "head_dim=192,v_head_dim<128",
            )
        ),
        Refusal("FA4 runs MLA only on SM100 (_flash_attn_fwd)", "mla=1", (), (HOPPER,)),
        Refusal(
            "on SM100 SGLang sets fa4's page size to 128 (_fa4_page_constraint)",
            "page_size!=128,topk<=1,mla=0",
            architectures=(BLACKWELL,),
        ),
    ),
)

TRTLLM_MHA = Backend(
    "trtllm_mha",
    needs=("sgl_kernel", "flashinfer"),
    cases_per_deployment=16,
    sink_dtype="float32",
    refusals=(
        _NO_DLLM,
        Refusal(
            "trtllm_mha prefills only on SM100 (_handle_attention_backend_compatibility)",
            modes=tuple(PREFILL_MODES),
            architectures=(HOPPER, SM120),
        ),
        Refusal("trtllm_mha takes only topk 1 (_handle_eagle_family)", "topk>1"),
        *(
            Refusal("trtllm_mha takes pages of 16 to 128 (_mla_backend_page_constraints)", where)
            for where in ("page_size<16", "page_size>128")
        ),
        Refusal(
            "trtllm-gen takes pages of 128 only with grouped heads (TRTLLMHAAttnBackend.__init__)",
            "page_size=128,group_size=1",
            architectures=(BLACKWELL,),
        ),
        Refusal("trtllm_mha refuses MLA models (create_trtllm_mha_backend)", "mla=1"),
        Refusal("TRT-LLM's kernels take one head size for K and V", "unequal_heads=1"),
    ),
)

TRITON = Backend(
    "triton",
    needs=("sgl_kernel",),
    cases_per_deployment=4,
    splits_rope=False,
    refusals=(
        Refusal(
            "with graphs SGLang moves diffusion models to flashinfer (_dllm_attention_backend)",
            "execution=graph",
            (Mode.DLLM_EXTEND,),
        ),
    ),
)

FLASH_ATTN = Backend(
    "flash_attn",
    driver="specdiff.harness.backends.flash_attn:run",
    needs=("flash_attn", "cutlass", "quack"),
    cases_per_deployment=8,
    refusals=(
        Refusal("FA4 has no paged kernel for SM120", architectures=(SM120,)),
        Refusal(
            "a bare kernel has no scheduler and no draft loop",
            modes=(Mode.IDLE, Mode.PREBUILT, Mode.SPLIT_PREFILL, Mode.DRAFT_DECODE),
        ),
        Refusal("a bare kernel has no graph runner", "execution=graph"),
        Refusal("the paged call takes no tree mask", "topk>1", (Mode.TARGET_VERIFY,)),
        *(
            Refusal(f"the driver does not pass {trait}", where)
            for trait, where in (
                ("chunks", "chunk>0"),
                ("a second pool", "swa_pool=1"),
                ("MLA", "mla=1"),
                ("FP8", "kv_dtype!=auto"),
            )
        ),
    ),
)

BUILT_IN = (FA3, FA4, TRTLLM_MHA, TRITON, FLASH_ATTN)
