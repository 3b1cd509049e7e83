"""The kinds of attention layer, cache and head."""

from typing import Any

import torch

from specdiff.harness.environment.releases import is_older
from specdiff.harness.hooks import Function, wrap
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.features.record import Adapter, seen_if, target_of


def _has_fp8_cache(scheduler: Any) -> bool:
    return target_of(scheduler).token_to_kv_pool.dtype in (torch.float8_e4m3fn, torch.float8_e5m2)


def _has_float32_head(scheduler: Any) -> Any:
    return target_of(scheduler).model.logits_processor.use_fp32_lm_head


@wrap("sglang.srt.configs.model_config:ModelConfig._derive_model_shapes")
def _with_mla(derive: Function, config: Any) -> None:
    """Older releases know MLA only by a model's name."""
    derive(config)
    own = config.hf_text_config
    if getattr(own, "use_mla", False) and not hasattr(config, "kv_lora_rank"):
        config.attention_arch = type(config.attention_arch).MLA
        config.kv_lora_rank = own.kv_lora_rank
        config.qk_nope_head_dim = own.qk_nope_head_dim
        config.qk_rope_head_dim = own.qk_rope_head_dim
        config.scaling = 1.0


ADAPTERS = {
    "mla": Adapter(hooks=[_with_mla] if is_older(releases.root()) else ()),
    "kv_dtype": Adapter(hooks=[seen_if("kv_dtype", _has_fp8_cache)]),
    "swa_pool": Adapter(hooks=[seen_if("swa_pool", lambda s: target_of(s).is_hybrid_swa)]),
    "float32_head": Adapter(hooks=[seen_if("float32_head", _has_float32_head)]),
}
