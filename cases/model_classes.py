"""The real model classes that a witness can serve, and their configs for a case's layers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from specdiff.cases.case import Case
from specdiff.cases.validity import MLA_HEAD_DIM, MLA_VALUE_DIM
from specdiff.cases.where import Where

VOCAB_SIZE, HIDDEN_SIZE = 64, 256
# Every token goes to both experts, so that rounding cannot change its route.
_EXPERTS = 2

Config = dict[str, Any]


@dataclass(frozen=True)
class ModelClass:
    name: str
    model_type: str  # in `transformers`
    features: str  # the cases whose layers it can have
    settings: Callable[[Case], Config] = lambda case: {}
    sinks: bool = False  # it has them whether the case does or not

    def config(self, case: Case) -> Config:
        # Some classes insist on a hidden size that their heads divide.
        hidden = HIDDEN_SIZE if HIDDEN_SIZE % case.q_heads == 0 else 32 * case.q_heads
        return {
            "model_type": self.model_type,
            "vocab_size": VOCAB_SIZE,
            "hidden_size": hidden,
            "intermediate_size": HIDDEN_SIZE,
            "num_hidden_layers": 2,
            "num_attention_heads": case.q_heads,
            "num_key_value_heads": case.kv_heads,
            "head_dim": case.head_dim,
            "max_position_embeddings": case.context_len,
            "dtype": case.dtype,
            **dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), 0),
        } | self.settings(case)


def _windows(case: Case) -> Config:
    first = "sliding_attention" if case.window else "full_attention"
    # A config's window counts the query itself.
    return {
        "sliding_window": case.window + 1 if case.window else case.context_len,
        "layer_types": [first, "full_attention" if case.full_layers else first],
    }


def _gemma3(case: Case) -> Config:
    return _windows(case) | {"query_pre_attn_scalar": case.head_dim}


def _gemma2(case: Case) -> Config:
    # SGLang's class gives every other layer the window, whatever the config says.
    alternating = {"layer_types": ["sliding_attention", "full_attention"]}
    own = {"attn_logit_softcapping": float(case.softcap), "hidden_act": "gelu_pytorch_tanh"}
    return _gemma3(case) | alternating | own


def _gpt_oss(case: Case) -> Config:
    experts = {"num_local_experts": _EXPERTS, "num_experts_per_tok": _EXPERTS, "swiglu_limit": 7.0}
    rope = {"rope_parameters": {"rope_type": "default", "rope_theta": 10000.0}}
    return _windows(case) | experts | rope


def _llama4(case: Case) -> Config:
    return {
        "num_hidden_layers": 4,  # The fourth is its first full layer.
        "attention_chunk_size": case.chunk,
        "intermediate_size_mlp": HIDDEN_SIZE,
        "interleave_moe_layer_step": 5,
        "use_qk_norm": False,
        # SGLang applies chunks only under the multimodal class's name.
        "part_of": {"model_type": "llama4", "architectures": ["Llama4ForConditionalGeneration"]},
    }


def _deepseek(case: Case) -> Config:
    return {
        "num_key_value_heads": case.q_heads,
        "head_dim": MLA_HEAD_DIM - MLA_VALUE_DIM,
        "kv_lora_rank": MLA_VALUE_DIM,
        "q_lora_rank": None,
        "first_k_dense_replace": 2,
        "moe_layer_freq": 1,
    }


def _qwen3_next(case: Case) -> Config:
    return {
        "layer_types": ["linear_attention", "full_attention"],
        "full_attention_interval": 2,
        **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), 4),
        **dict.fromkeys(("num_experts", "num_experts_per_tok"), _EXPERTS),
        **dict.fromkeys(("moe_intermediate_size", "shared_expert_intermediate_size"), HIDDEN_SIZE),
    }


def _only(*had: str) -> str:
    """The condition that a case has no other kind of layer than these."""
    kinds = ("window", "chunk", "sinks", "softcap", "mla", "swa_pool", "state")
    return ",".join(f"{k}={'none' if k == 'state' else 0}" for k in kinds if k not in had)


LLAMA = ModelClass("Llama", "llama", _only())
MODEL_CLASSES = (
    LLAMA,
    # SGLang turns its SWA pool off on FA3.
    ModelClass("Gemma 3", "gemma3_text", _only("window"), _gemma3),
    ModelClass("Gemma 2", "gemma2", _only("window", "softcap"), _gemma2),
    ModelClass("gpt-oss", "gpt_oss", _only("window", "sinks", "swa_pool"), _gpt_oss, sinks=True),
    ModelClass("Llama 4", "llama4_text", _only("chunk", "swa_pool"), _llama4),
    ModelClass("DeepSeek-V3", "deepseek_v3", _only("mla"), _deepseek),
    ModelClass("Qwen3-Next", "qwen3_next", f"{_only('state')},state=gdn", _qwen3_next),
)


def class_for(case: Case) -> ModelClass | None:
    return next((c for c in MODEL_CLASSES if Where.parse(c.features).matches(case)), None)
