"""The kinds of forward pass. Free of torch, so that the command line can name them."""

from enum import StrEnum


class Mode(StrEnum):
    """SGLang's ForwardModes in lower case, multi-step draft decode, histories and the sampler."""

    EXTEND = "extend"
    DECODE = "decode"
    MIXED = "mixed"
    TARGET_VERIFY = "target_verify"
    DRAFT_DECODE = "draft_decode"
    DRAFT_EXTEND_V2 = "draft_extend_v2"
    DRAFT_EXTEND = "draft_extend"
    SPLIT_PREFILL = "split_prefill"
    DLLM_EXTEND = "dllm_extend"
    IDLE = "idle"
    PREBUILT = "prebuilt"
    LOOP = "loop"
    SAMPLING = "sampling"


SINGLE_FORWARD_MODES = tuple(mode for mode in Mode if mode not in (Mode.LOOP, Mode.SAMPLING))
