"""The rule that makes any config tiny. It keeps head sizes, and each kind of layer."""

import re
from collections.abc import Iterator
from typing import Any

from specdiff.cases.models.records import Config

VOCAB_SIZE, HIDDEN_SIZE, WIDTH, POSITIONS = 256, 512, 256, 8192
END_TOKEN, MASK_TOKEN = VOCAB_SIZE - 1, VOCAB_SIZE - 2
WINNERS = (11, 12, 13)  # the only tokens that a witness's models choose
WINDOW, CHUNK, EXPERTS, HEADS = 8, 16, 32, 4
_TEXT = ("text_config", "llm_config", "language_config")
_DEPTHS = ("num_hidden_layers", "num_layers")
_DROPPED = re.compile(r"auto_map|quantization_config|_name_or_path|transformers_version")
# No value is raised, since a class may go by its being 0.
_CAPS = {
    r".*(intermediate_size|ffn_hidden_size).*|share_expert_dim|moe_latent_size": WIDTH,
    r"routed_expert_hidden_size": HIDDEN_SIZE,
    r".*vocab_size(_per_layer_input)?": VOCAB_SIZE,
    r"(n_routed|num|num_local|moe_num)_experts": EXPERTS,
    r"first_k_dense_replace|moe_layer_start_index": 1,
    r"(swa_)?num_attention_heads|linear_num_value_heads|mamba_num_heads|num_heads": HEADS,
    r"linear_num_key_heads|(mamba_)?n_groups": HEADS // 2,
    r"q_lora_rank": WIDTH,
    r"sliding_window(_size)?": WINDOW,
    r"(attention_|mamba_)?chunk_size": CHUNK,
}
_KV_HEADS = re.compile(r".*num_(global_)?key_value_heads|num_attention_groups")
_LAYER_NUMBERS = re.compile(r".*_layers|.*layer_(ids|idxs|indices)")


def text_of(config: Config) -> Config:
    """The part of a config that describes its language model."""
    return next((config[key] for key in _TEXT if config.get(key)), config)


def depth_of(config: Config) -> int:
    return next((int(text_of(config)[key]) for key in _DEPTHS if key in text_of(config)), 0)


def merged(config: Config, changes: Config) -> Config:
    """Nested settings are merged too."""
    both = (
        k for k, v in changes.items() if isinstance(v, dict) and isinstance(config.get(k), dict)
    )
    return config | changes | {key: merged(config[key], changes[key]) for key in both}


def with_text(config: Config, changes: Config) -> Config:
    key = next((key for key in _TEXT if config.get(key)), None)
    return merged(config, {key: changes} if key else changes)


def tiny(config: Config, least_depth: int) -> Config:
    text, depth = text_of(config), depth_of(config)
    kept = max(least_depth, _depth_with_each_kind(text, depth))
    own: Config = {
        **dict.fromkeys([key for key in _DEPTHS if key in text] or _DEPTHS[:1], kept),
        "hidden_size": HIDDEN_SIZE,
        "vocab_size": VOCAB_SIZE,
        "max_position_embeddings": POSITIONS,
        "intermediate_size": WIDTH,
        "eos_token_id": END_TOKEN,
        "tie_word_embeddings": False,  # A tied head would only repeat its input.
    }
    if "kv_lora_rank" not in text and not text.get("head_dim") and "hidden_size" in text:
        own["hidden_size"] = HEADS * (text["hidden_size"] // text.get("num_attention_heads", HEADS))
    own |= dict.fromkeys({"bos_token_id", "pad_token_id"} - text.keys(), MASK_TOKEN)
    shrunk = _shrunk(config, depth, kept, HEADS)
    whole = {"tie_word_embeddings": False, "eos_token_id": END_TOKEN}
    text_only = {"language_model_only": True} if "vision_config" in config else {}
    return with_text(shrunk | whole | text_only, own)


def _kinds_by_layer(text: Config, depth: int) -> Iterator[list[Any]]:
    """Each setting that has a value for each layer, as a list."""
    for key, value in text.items():
        if isinstance(value, dict):
            yield from _kinds_by_layer(value, depth)
        elif isinstance(value, list) and _LAYER_NUMBERS.fullmatch(key):
            yield [layer in value for layer in range(1, depth + 1)]
        elif _is_per_layer(key, value, depth):
            yield list(value[:depth])


def _is_per_layer(key: str, value: object, depth: int) -> bool:
    listed = isinstance(value, list) or (isinstance(value, str) and key.endswith("pattern"))
    other = (
        key.endswith(("_layer_ids", "_token_id", "_section", "_factor", "architectures"))
        or "mtp" in key
    )
    return listed and not other and 0 < depth <= len(value) <= depth + 8  # type: ignore[arg-type]


def _depth_with_each_kind(text: Config, depth: int) -> int:
    # Numbers, such as limits that differ from layer to layer, are no kinds.
    lists = (list(map(str, kinds)) for kinds in _kinds_by_layer(text, depth))
    firsts = [kinds.index(kind) + 1 for kinds in lists for kind in kinds if len({*kinds}) <= 4]
    periods = (text.get(key) for key in ("full_attention_interval", "sliding_window_pattern"))
    return max(1, *firsts, *(period for period in periods if isinstance(period, int)), 1)


def _shrunk(config: Config, depth: int, kept: int, heads: int) -> Config:
    heads = config.get("num_attention_heads", heads)
    small: Config = {}
    for key, value in config.items():
        cap = next((cap for keys, cap in _CAPS.items() if re.fullmatch(keys, key)), None)
        if _DROPPED.fullmatch(key):
            continue
        if key in ("vision_config", "audio_config"):  # No tower is built.
            small[key] = value
        elif isinstance(value, dict):
            small[key] = _shrunk(value, depth, kept, heads)
        elif re.search(r"token_(id|index)$", key) and value is not None:
            small[key] = END_TOKEN if key.startswith("eos") else MASK_TOKEN
        elif isinstance(value, list) and _LAYER_NUMBERS.fullmatch(key):
            small[key] = [layer for layer in value if layer <= kept]
        elif _is_per_layer(key, value, depth):
            # The last entries are the draft's.
            small[key] = (value[:depth] * kept)[:kept] + value[depth:]
        elif type(value) is int and _KV_HEADS.fullmatch(key):
            small[key] = min(value, HEADS if value >= heads else HEADS // 2)
        else:
            small[key] = min(value, cap) if cap and type(value) is int else value
    return small
