"""The head sizes for which TRT-LLM has kernels. The refusals and the stand-ins both go by them."""

from specdiff.ci.gpu_classes import Architecture

TRTLLM_GEN_HEAD_SIZES = (64, 128, 256, 512)
FMHA_V2_HEAD_SIZES = {
    Architecture.HOPPER: (32, 40, 48, 64, 80, 96, 104, 128, 160, 192, 256),
    Architecture.SM120: (64, 128, 256, 512),
}
