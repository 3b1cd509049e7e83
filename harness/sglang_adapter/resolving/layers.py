"""Builds SGLang's own model class without weights, and reads its attention off it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from sglang.srt.configs import hybrid_arch, model_config
from sglang.srt.configs.load_config import LoadConfig
from sglang.srt.layers.radix_attention import AttentionType, RadixAttention
from sglang.srt.mem_cache.kv_cache_dtype import configure_kv_cache_dtype
from sglang.srt.model_loader.utils import set_default_torch_dtype
from sglang.srt.runtime_context import get_model, get_spec
from sglang.srt.speculative.spec_info import SpeculativeAlgorithm

from specdiff.cases.serving.records import Layer, Model
from specdiff.harness.faults import Stub
from specdiff.harness.names import Name, call
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.resolving.pretended_gpu import OnMeta

_kda_config = releases.newer(hybrid_arch, "hybrid_kda_config") or hybrid_arch.kimi_linear_config
_BUILD = Name("sglang.srt.model_loader.loader:_initialize_model")
_QUANTIZATION = Name("sglang.srt.model_loader.loader:_get_quantization_config")


def describe_model(config: Any, backend: str) -> Model:
    """`config` is SGLang's ModelConfig."""
    loading = LoadConfig()
    loading.draft_model_idx = 0 if config.is_draft_model and config.is_multi_layer_eagle else None
    # Its weights' quantisation does not change a model's attention.
    with set_default_torch_dtype(config.dtype), torch.device("meta"), OnMeta():
        model = _BUILD(config, loading)
    mla = config.attention_arch == model_config.AttentionArch.MLA
    found = list(_attention_layers(model, mla))
    layers = {_layer(layer, owner, config) for layer, owner in found}
    sparse, text = model_config.is_deepseek_dsa(config.hf_config), config.hf_text_config
    state, oddities = _state(model, config), list(_oddities([layer for layer, _ in found]))
    if state == "unknown":
        state, oddities = "none", [*oddities, "a hybrid's cache, and no GDN, Mamba2 or KDA layer"]
    return Model(
        name=type(model).__name__,
        backend=backend,
        dtype=str(config.dtype).removeprefix("torch."),
        kv_dtype=_kv_dtype(config, backend, loading),
        layers=tuple(sorted(layers)),
        mla=mla,
        swa_pool=bool(config.is_hybrid_swa),
        state=state,
        index_topk=model_config.get_dsa_index_topk(config.hf_config) if sparse else 0,
        own_chain=bool(getattr(text, "dsa_draft_attends_to_own_chain", False)),
        index_share=bool(getattr(text, "index_share_for_mtp_iteration", False)),
        mrope=bool(getattr(config, "model_is_mrope", False)),
        oddities=tuple(dict.fromkeys(oddities)),
        module=type(model).__module__.rpartition(".")[2],
    )


def _attention_layers(model: Any, mla: bool) -> Iterator[tuple[Any, Any]]:
    """Each layer with the module that holds it. An MLA layer's twin for prefill is left out."""
    for owner in model.modules():
        own = [layer for layer in owner.children() if isinstance(layer, RadixAttention)]
        absorbed = getattr(owner, "attn_mqa", None) if mla else None
        yield from ((layer, owner) for layer in ([absorbed] if absorbed else own))


def _layer(layer: Any, owner: Any, config: Any) -> Layer:
    parameters = (name for name, _ in owner.named_parameters(recurse=False))
    return Layer(
        q_heads=layer.tp_q_head_num,
        kv_heads=layer.tp_k_head_num,
        head_dim=layer.qk_head_dim,
        v_head_dim=layer.v_head_dim,
        window=max(0, layer.sliding_window_size),
        chunk=(config.attention_chunk_size or 0) if layer.use_irope else 0,
        sinks=any("sink" in name for name in parameters),
        softcap=round(layer.logit_cap or 0),
        temperature_len=max(0, layer.xai_temperature_len),
        bidirectional=layer.attn_type != AttentionType.DECODER,
    )


def _oddities(layers: list[Any]) -> Iterator[str]:
    if not layers:
        yield "no layer that attends through a RadixAttention"
    for layer in layers:
        if layer.is_cross_attention:
            yield "cross-attention"
        if layer.pos_encoding_mode != "NONE":
            yield f"positions that the kernel applies ({layer.pos_encoding_mode})"
        if getattr(layer, "window_anchor_at_start", False):
            yield "a window that is anchored at the start"
    if len({layer.layer_id for layer in layers}) < len(layers):
        yield "layers that share one layer's KV cache"


def _state(model: Any, config: Any) -> str:
    kinds = {type(module).__name__ for module in model.modules()}
    if "MambaMixer2" in kinds:
        return "mamba2"
    if not hybrid_arch.mambaish_config(config):
        return "none"
    if "RadixLinearAttention" not in kinds:  # A hybrid's draft often has attention alone.
        return "none" if config.is_draft_model else "unknown"
    if hybrid_arch.hybrid_gdn_config(config):
        return "gdn"
    return "kda" if _kda_config(config) else "unknown"


def _kv_dtype(config: Any, backend: str, loading: Any) -> str:
    """A model's quantisation may ask for an FP8 cache, though no flag does."""
    spec = get_spec()
    described = getattr(config.hf_config, "quantization_config", None) or any(
        Path(config.model_path).glob("*quant*config.json")
    )
    may_ask = described and str(config.quantization).startswith("modelopt")
    quantization = _QUANTIZATION(config, loading) if may_ask else None
    name, dtype = call(
        configure_kv_cache_dtype,
        {"model": Stub(quant_config=quantization)},
        server_args_kv_cache_dtype=get_model().kv_cache_dtype,
        quant_config=quantization,
        model_dtype=config.dtype,
        is_draft_worker=config.is_draft_model,
        is_dflash=SpeculativeAlgorithm.from_string(spec.speculative_algorithm).is_dflash_family(),
        speculative_draft_attention_backend=backend,
        speculative_draft_kv_cache_dtype=getattr(spec, "speculative_draft_kv_cache_dtype", None),
        model_config=config,
    )
    return "auto" if dtype == config.dtype else str(name or get_model().kv_cache_dtype)
