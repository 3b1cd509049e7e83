"""A case's tiny configs, and the toy history that has the same kinds of layer."""

import json
from functools import lru_cache

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.cases.models.records import DRAFTS, NO_OPTION, TARGETS, TOY, Config
from specdiff.cases.models.tiny import MASK_TOKEN, depth_of, merged, text_of, tiny, with_text
from specdiff.reference.modes import Mode

# A draft that is fed inner states gets those of the first layers, and SGLang has none of the last.
DEPTH, DEPTH_WITH_CAPTURE = 2, 4
_STATES = {"linear_attn_config": "kda", "linear_num_key_heads": "gdn", "mamba_num_heads": "mamba2"}


def full_config(model: str) -> Config:
    from specdiff.cases.serving.configs import presets  # Its reader of files needs the features.

    preset = presets().get(model)
    return merged({"dtype": "bfloat16", **(preset.config if preset else {})}, TARGETS[model].config)


def made_tiny(config: Config, model: str, least_depth: int = DEPTH_WITH_CAPTURE) -> Config:
    return merged(tiny(config, least_depth), TARGETS[model].needs)


def target_config(case: Case) -> Config:
    depth = DEPTH_WITH_CAPTURE if ALGORITHMS[case.algorithm].captured else DEPTH
    config = json.loads(case.model_config or _recorded(case.model, depth))
    draft = DRAFTS[case.draft]
    config = config if draft.config else with_text(config, draft.needs)
    return with_text(config, TARGETS[case.model].options.get(case.model_option, {}))


@lru_cache(maxsize=256)
def _recorded(model: str, depth: int) -> str:
    return json.dumps(made_tiny(full_config(model), model, depth))


def draft_config(case: Case) -> Config | None:
    """None for a draft in the target's checkpoint, and for NGRAM."""
    record, target = DRAFTS[case.draft], target_config(case)
    if not (own := json.loads(case.draft_config) if case.draft_config else record.config):
        return None
    config = merged(tiny(own, max(1, min(depth_of(own), DEPTH))), record.needs)
    width = text_of(target)["hidden_size"]
    config = with_text(config, {"hidden_size": width})
    config |= dict.fromkeys(config.keys() & {"backbone_hidden_size", "target_hidden_size"}, width)
    config = with_text(config, record.options.get(case.draft_option, {}))
    return _fed_by(target, config, case)


def _fed_by(target: Config, config: Config, case: Case) -> Config:
    """Points a draft at layers that the tiny target has, and gives it the case's block."""
    if case.algorithm == "eagle3":
        given = (config.get("eagle_config") or {}).get("eagle_aux_hidden_state_layer_ids")
        layers = list(range(min(len(given or "123"), depth_of(target) - 1)))
        config["eagle_config"] = config.get("eagle_config") or {}
        return merged(config, {"eagle_config": {"eagle_aux_hidden_state_layer_ids": layers}})
    if not ALGORITHMS[case.algorithm].drafts_blocks:
        return config
    size = case.draft_tokens if case.algorithm == "dflash" else case.steps
    block = {"target_layer_ids": [0, 2], "mask_token_id": MASK_TOKEN, "block_size": size}
    fitted = block | {"num_target_layers": depth_of(target)}
    return merged(config, fitted | {"dflash_config": fitted})


def as_toys(case: Case) -> Case:
    """Ledgers and refusals speak of a real model's history in these terms."""
    if not case.has_real_models:
        return case
    text = text_of(target_config(case))
    state = next((state for key, state in _STATES.items() if text.get(key)), "none")
    window = text.get("sliding_window") if text.get("use_sliding_window", True) else None
    mla = bool(text.get("kv_lora_rank"))
    local = isinstance(window, int) and window > 0 and state == "none" and not mla
    chunk = (
        (text.get("attention_chunk_size") or 0) if text.get("model_type") == "llama4_text" else 0
    )
    kinds = {*(text.get("layer_types") or text.get("hybrid_layer_pattern") or "")}
    mixed = bool(chunk) or (local and len(kinds) > 1)
    return case.replace(
        **dict.fromkeys(("model", "draft"), TOY),
        **dict.fromkeys(("model_option", "draft_option"), NO_OPTION),
        **dict.fromkeys(("model_config", "draft_config"), ""),
        full_layers=mixed,
        swa_pool=mixed and not TARGETS[case.model].flags.get("disable_hybrid_swa_memory"),
        chunk=chunk,
        softcap=int(text.get("attn_logit_softcapping") or 0),
        mode=Mode.LOOP,
        state=state,
        mla=mla,
        window=window - 1 if window and local else 0,
        index_topk=(text.get("index_topk") or 0) if mla else 0,
        sinks=text.get("model_type") == "gpt_oss" or bool(text.get("add_swa_attention_sink_bias")),
    )
