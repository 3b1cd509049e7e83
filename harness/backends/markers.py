"""What an SGLang can do. For the newest that is declared; an older one's source shows it."""

from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from specdiff.harness.environment.mismatches import requirements
from specdiff.harness.environment.releases import has_text, is_older

_ATTENTION = "srt/layers/attention"
_FA4 = "kernels/ops/attention/flash_attn/cute/interface.py"


@dataclass(frozen=True)
class SourceMarker:
    """Text that a file of the `sglang` package has only if it can do a thing."""

    path: str
    text: str
    in_newest: bool = True  # If so, a newer tree must do the thing, whatever its text.

    def found_in(self, root: Path) -> bool:
        return (self.in_newest and not is_older(root)) or has_text(root, self.path, self.text)


@dataclass(frozen=True)
class _PinsFlashInfer:
    """Whether SGLang requires at least this FlashInfer, whose own source may be absent."""

    version: str

    def found_in(self, root: Path) -> bool:
        pins = (one.specifier for one in requirements(root) if "flashinfer" in one.name)
        older = (Version(clause.version) < Version(self.version) for pin in pins for clause in pin)
        return not (is_older(root) and any(older))


Marker = SourceMarker | _PinsFlashInfer


def takes_late_trees(backend_file: str) -> SourceMarker:
    path, method = f"{_ATTENTION}/{backend_file}", "update_verify_buffers_to_fill_after_draft"
    return SourceMarker(path, f"def {method}(", in_newest=backend_file.startswith("trtllm_mla"))


def captures_draft_extend(backend_class: str) -> SourceMarker:
    in_newest = backend_class in (
        *("FlashAttentionBackend", "TRTLLMHAAttnBackend", "TritonAttnBackend", "FlashMLABackend"),
        *("FlashInferAttnBackend", "TRTLLMMLABackend", "DeepseekSparseAttnBackend"),
    )
    return SourceMarker("srt/speculative/eagle_worker_v2.py", backend_class, in_newest)


MIXES_WITH_SPECULATION = SourceMarker("srt/speculative/spec_info.py", "def supports_mixed_chunk(")
DRAFT_WINDOWS_BOTH_WAYS = SourceMarker("srt/models/dflash.py", "def _get_dflash_attention_type(")
FLASH_MLA_INTERFACE = SourceMarker(f"{_ATTENTION}/flashmla_backend.py", "flash_mla_interface")
RAGGED_VERIFY = SourceMarker("srt/speculative/ragged_verify.py", "def from_verify_lens(")
DIFFUSION_DECODERS = SourceMarker(f"{_ATTENTION}/triton_backend.py", "is_dllm_extend()")
FA3_HANDS_WIDE_HEADS_TO_FA4 = SourceMarker(
    f"{_ATTENTION}/flashattention_backend.py", "upgrades_to_fa4"
)
FA4_WIDE_HEADS_ON_HOPPER = SourceMarker(_FA4, "head_dim == head_dim_v == 512")
FA4_FP8_ON_HOPPER = SourceMarker(_FA4, "fp8_kv_dequant")
FA4_ON_SM120 = SourceMarker(f"{_ATTENTION}/flashattention_backend.py", "flash_attention_v4_sm120")
TRTLLM_BOTH_WAYS = SourceMarker(f"{_ATTENTION}/trtllm_mha_backend.py", "causal=layer.attn_type")
TRTLLM_FMHA_V2 = SourceMarker(f"{_ATTENTION}/trtllm_mha_backend.py", "trtllm_fmha_v2_prefill")
FLASHINFER_0_7 = _PinsFlashInfer("0.7")
