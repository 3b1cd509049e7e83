"""A model's attention settings, from a preset or from its config.json."""

import os
import re
from pathlib import Path

import msgspec

from specdiff.cases.errors import UsageError, unknown
from specdiff.cases.features import Features
from specdiff.cases.files import read_json, read_yaml

PRESETS_FILE = Path(__file__).parent / "presets.yaml"
# Families whose window layers alternate with full ones, even where the config does not list them.
_ALTERNATING = ("gpt_oss", "gemma2", "gemma3_text")


class ModelConfig(msgspec.Struct, frozen=True):
    """The keys of a Hugging Face config.json that matter to attention."""

    model_type: str = ""
    num_attention_heads: int | None = None
    num_key_value_heads: int | None = None
    hidden_size: int | None = None
    head_dim: int | None = None
    v_head_dim: int | None = None
    kv_lora_rank: int | None = None
    sliding_window: int | None = None
    use_sliding_window: bool | None = None
    layer_types: list[str] | None = None
    attention_chunk_size: int | None = None
    attn_logit_softcapping: float | None = None
    torch_dtype: str | None = None
    dtype: str | None = None
    text_config: "ModelConfig | None" = None

    def features(self, tensor_parallel: int) -> Features:
        """The attention settings of one tensor-parallel rank."""
        heads = self.num_attention_heads or 0
        if heads % tensor_parallel:
            raise UsageError(
                f"{heads} heads do not divide over {tensor_parallel} ranks; check --tp"
            )
        stated = self.dtype or self.torch_dtype or "bfloat16"
        shared: Features = {
            "q_heads": heads // tensor_parallel,
            "dtype": "bfloat16" if stated == "bfloat16" else "float16",
            "mla": int(bool(self.kv_lora_rank)),
            "bidirectional": 0,
        }
        if self.kv_lora_rank:
            return shared
        kinds = self.layer_types or ["sliding_attention"]
        windowed = self.use_sliding_window is not False and "sliding_attention" in kinds
        # A config counts the query's own position, and SGLang's layers do not.
        window = self.sliding_window - 1 if windowed and self.sliding_window else 0
        mixed = bool(window) and ("full_attention" in kinds or self.model_type in _ALTERNATING)
        head_dim = self.head_dim or (self.hidden_size or 0) // heads
        return shared | {
            "kv_heads": max(1, (self.num_key_value_heads or heads) // tensor_parallel),
            "head_dim": head_dim,
            "v_head_dim": self.v_head_dim or head_dim,
            "window": window,
            "chunk": self.attention_chunk_size or 0,
            "full_layers": int(mixed or bool(self.attention_chunk_size)),
            "sinks": int(self.model_type == "gpt_oss"),
            "softcap": round(self.attn_logit_softcapping or 0),
        }


class Preset(msgspec.Struct, frozen=True):
    paths: str
    config: ModelConfig


def presets() -> dict[str, Preset]:
    return read_yaml(PRESETS_FILE, dict[str, Preset])


def preset_named(name: str) -> ModelConfig:
    if name not in presets():
        raise unknown("model preset", name, presets())
    return presets()[name].config


def load_model_config(path: Path) -> ModelConfig:
    config = read_json(path, ModelConfig)
    config = config.text_config or config
    if not config.num_attention_heads or not (config.head_dim or config.hidden_size):
        raise UsageError(f"{path} states no num_attention_heads or head size; use --model PRESET")
    return config


def model_at(model_path: str) -> ModelConfig | None:
    """The config in a local model folder, else the preset that matches the path, else None."""
    path = Path(model_path) / "config.json"
    if model_path and os.path.isfile(path):
        return load_model_config(path)
    matches = (p.config for p in presets().values() if re.search(p.paths, model_path, re.I))
    return next(matches, None)
