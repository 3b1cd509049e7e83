"""What a model's attention layers and its head can be like."""

from specdiff.cases.case import Case
from specdiff.cases.features.record import Feature, minor, switch

_NOT_MLA = {"mla layers have no window, chunk, sinks or softcap": lambda case: not case.mla}


def has_local_layers(case: Case) -> bool:
    return bool(case.window or case.chunk)


FEATURES = (
    Feature(
        "window",
        "A sliding window: the positions that a query sees besides its own",
        stage="reach",
        values=lambda case: (1, 2, 3, 4, 7, 8, 15, 16, 31, 63, 127, 128, 1023),
        percent=24,
        most=1 << 20,
        rules=_NOT_MLA,
        needed_by=("swa_pool", "full_layers", "local"),
        yields_to=("chunk",),
        shrinks_with=("full_layers", "swa_pool"),
        evidence="oracles",
    ),
    Feature(
        "swa_pool",
        "The window or chunked layers have a KV pool of their own",
        stage="layer",
        percent=40,
        rules={"swa_pool needs a window or a chunk": has_local_layers},
        implies=("full_layers",),
        in_plain_cases=True,
        flags={"disable_hybrid_swa_memory": False},
    ),
    Feature(
        "full_layers",
        "The model has full layers beside its window or chunked ones",
        stage="layer",
        percent=40,
        rules={"full_layers needs a window or a chunk to differ from": has_local_layers},
        shrinks_with=("swa_pool",),
        in_plain_cases=True,
        evidence="oracles",
    ),
    Feature(
        "chunk",
        "Chunked attention: the size of the aligned block that a query stays in",
        stage="reach",
        values=lambda case: [n for n in (4, 8, 16, 32, 64, 128, 256, 512) if n >= case.page_size],
        percent=6,
        most=1 << 20,
        rules={
            **_NOT_MLA,
            "a layer has a window or a chunk, not both": lambda case: not case.window,
            "chunk must be a multiple of page_size": lambda case: case.chunk % case.page_size == 0,
        },
        shrinks_with=("full_layers", "swa_pool"),
        evidence="oracles",
    ),
    Feature("sinks", "Attention sinks", stage="layer", rules=_NOT_MLA, evidence="oracles"),
    Feature(
        "softcap",
        "The logit cap",
        stage="layer",
        values=lambda case: (2, 30, 50),
        most=1000,
        rules=_NOT_MLA,
        evidence="oracles",
    ),
    Feature("kv_dtype", "The KV cache's type", words=("auto", "fp8_e4m3", "fp8_e5m2")),
    Feature(
        "unequal_heads",
        "V's head size differs from K's",
        lambda case: not case.mla and case.value_dim != case.head_dim,
        evidence="oracles",
    ),
    Feature(
        "bidirectional",
        "`ENCODER_ONLY` layers. A verify with them is a block draft's own pass",
        rules={"mla layers are causal": lambda case: not case.mla},
        shrinks_with=("bidirectional_decoder",),
        in_plain_cases=True,
        evidence="oracles",
    ),
    Feature(
        "mla",
        "Latent attention",
        shrinks_with=("kv_capacity", "head_dim", "v_head_dim"),
        evidence="oracles",
    ),
    Feature(
        "kv_capacity",
        "In MLA prefill, the keys of one pass; more come in chunks. 0 is SGLang's default",
        of_batches=True,
        most=1 << 20,
        rules={
            "kv_capacity is for MLA prefill, and at least the number of requests": lambda case: (
                case.expands_mla and case.kv_capacity >= len(case.requests)
            )
        },
        in_plain_cases=True,
        variables={"SGLANG_CHUNKED_PREFIX_CACHE_THRESHOLD": 0},
    ),
    minor(
        "bidirectional_decoder",
        "The bidirectional layers are `DECODER_BIDIRECTIONAL` instead",
        stage="pass",
        percent=30,
        rules={"bidirectional_decoder needs bidirectional": lambda case: case.bidirectional},
        evidence="oracles",
    ),
    Feature(
        "temperature_len",
        "Grok's `xai_temperature_len`: past this position, scores grow with its logarithm",
        stage="layer",
        values=lambda case: (2, 8, 64, 1024),
        percent=6,
        most=1 << 20,
        rules={
            "temperature_len must be 2 or more": lambda case: case.temperature_len != 1,
            "temperature_len is for full, causal layers with no sinks or mla": lambda case: (
                not (has_local_layers(case) or case.bidirectional or case.sinks or case.mla)
            ),
        },
        served_by=("triton",),
        evidence="oracles",
    ),
    switch(
        "mrope",
        "the target takes M-RoPE's positions, as Qwen3-VL and Qwen3.5 do; so does `eagle3`'s draft",
        percent=15,
        evidence="oracles",
    ),
    switch("float32_head", "the head's weights are float32", flags={"enable_fp32_lm_head": True}),
)
