"""Detects what an SGLang can do from the text of its source, with no version or import."""

from dataclasses import dataclass
from pathlib import Path

_ATTENTION = "srt/layers/attention"
_FA4 = "kernels/ops/attention/flash_attn/cute/interface.py"


@dataclass(frozen=True)
class Sign:
    """Text that a file of the `sglang` package has only if it can do a thing."""

    path: str
    text: str

    def shows_in(self, root: Path) -> bool:
        """Whether the `sglang` package in the folder `root` has the text."""
        file = root / "sglang" / self.path
        return file.exists() and self.text in file.read_text(encoding="utf-8")


def takes_late_trees(backend_file: str) -> Sign:
    return Sign(f"{_ATTENTION}/{backend_file}", "def update_verify_buffers_to_fill_after_draft(")


MIXES_WITH_SPECULATION = Sign("srt/speculative/spec_info.py", "def supports_mixed_chunk(")
ONE_SAMPLING_PIPELINE = Sign("srt/sampling/sampling_pipeline.py", "class VerifyStep")
RAGGED_VERIFY = Sign("srt/speculative/ragged_verify.py", "def from_verify_lens(")
DIFFUSION_DECODERS = Sign(f"{_ATTENTION}/triton_backend.py", "is_dllm_extend()")
FA3_HANDS_WIDE_HEADS_TO_FA4 = Sign(f"{_ATTENTION}/flashattention_backend.py", "upgrades_to_fa4")
FA4_WIDE_HEADS_ON_HOPPER = Sign(_FA4, "head_dim == head_dim_v == 512")
FA4_FP8_ON_HOPPER = Sign(_FA4, "fp8_kv_dequant")
FA4_ON_SM120 = Sign(f"{_ATTENTION}/flashattention_backend.py", "flash_attention_v4_sm120")
TRTLLM_BOTH_WAYS = Sign(f"{_ATTENTION}/trtllm_mha_backend.py", "causal=layer.attn_type")
TRTLLM_FMHA_V2 = Sign(f"{_ATTENTION}/trtllm_mha_backend.py", "trtllm_fmha_v2_prefill")
# FlashInfer's own source may be absent. An SGLang that calls FMHAv2 pins one that is this new.
FLASHINFER_0_7 = TRTLLM_FMHA_V2
