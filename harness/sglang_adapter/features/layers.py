"""Evidence for the kinds of cache and head, which change no output."""

from typing import Any

import torch

from specdiff.harness.sglang_adapter.features.record import Adapter, seen_if, target_of


def _has_fp8_cache(scheduler: Any) -> bool:
    return target_of(scheduler).token_to_kv_pool.dtype in (torch.float8_e4m3fn, torch.float8_e5m2)


def _has_float32_head(scheduler: Any) -> Any:
    return target_of(scheduler).model.logits_processor.use_fp32_lm_head


ADAPTERS = {
    "kv_dtype": Adapter(hooks=[seen_if("kv_dtype", _has_fp8_cache)]),
    "swa_pool": Adapter(hooks=[seen_if("swa_pool", lambda s: target_of(s).is_hybrid_swa)]),
    "float32_head": Adapter(hooks=[seen_if("float32_head", _has_float32_head)]),
}
