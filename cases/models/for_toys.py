"""Finds the real target and draft that have a toy case's layers and algorithm."""

import json
from collections.abc import Iterator

from specdiff.cases.case import Case
from specdiff.cases.models.configs import as_toys, target_config
from specdiff.cases.models.records import DRAFTS, TARGETS, Config
from specdiff.cases.models.tiny import merged, text_of, with_text
from specdiff.cases.where import Where
from specdiff.reference.modes import Mode

# The plainest come first, since a layer that the case lacks may meet another bug.
FAMILIES = (
    *("llama3", "gemma3", "gemma2", "gpt-oss", "llama4", "deepseek", "deepseek-v3.2"),
    *("qwen3-next", "nemotron-3", "kimi-k3", "mimo-v2-flash", "gemma4", "gigachat-3.5"),
)
# They have no weights of their own, or a plain config that any target can feed.
_WITH_ANY_TARGET = {
    **{name: name for name in ("ngram", "standalone", "dflash", "dspark")},
    "uno": "ngram",
}
ROPE_THETA = 20.0  # Each channel turns fast, so attention moves on and the text does not settle.
LEAST_CHUNK = 4
LARGEST_CAP = 2  # Seeded scores stay far under a real model's.


def kinds_of_layer(case: Case) -> set[str]:
    names = ("window", "chunk", "sinks", "softcap", "swa_pool", "mla", "index_topk")
    return {name for name in names if getattr(case, name)} | {case.state} - {"none"}


def pairs_for(case: Case) -> Iterator[Case]:
    """Cases of `model` mode that name the classes and configs, and have no requests."""
    kept = ("algorithm", "topk", "steps", "draft_tokens", "dtype", "ragged", "compact")
    for model in FAMILIES:
        served = Where.parse(TARGETS[model].where)
        takes_it = served.allows("page_size", case.page_size) and served.allows(
            "topk", case.topk or 1
        )
        if not (takes_it and (draft := _draft_for(case, model))):
            continue
        pair = Case(Mode.MODEL, (), model=model, draft=draft, **{k: getattr(case, k) for k in kept})
        fits = served.allows("dtype", case.dtype)
        pair = pair.replace(
            algorithm=DRAFTS[draft].algorithm, dtype=case.dtype if fits else "bfloat16"
        )
        if kinds_of_layer(case) <= kinds_of_layer(as_toys(pair)):
            target = with_text(
                target_config(pair),
                _sizes(case.replace(dtype=pair.dtype), text_of(target_config(pair))),
            )
            own = _draft_config(case, draft)
            yield pair.replace(model_config=json.dumps(target), draft_config=own)


def _draft_for(case: Case, model: str) -> str | None:
    algorithm = case.algorithm if case.topk else "ngram"
    own = (name for name in TARGETS[model].drafts if DRAFTS[name].algorithm == algorithm)
    return "dflash2" if case.selector else next(own, _WITH_ANY_TARGET.get(algorithm))


def _sizes(case: Case, text: Config) -> Config:
    sizes: Config = {"dtype": case.dtype}  # Some classes go by this, and not by the flag.
    rope = {"rope_theta": ROPE_THETA}
    sizes |= {"rope_parameters": rope} if "rope_parameters" in text else rope
    if case.window:  # A config's window counts the query itself.
        names = text.keys() & {"sliding_window", "sliding_window_size", "attention_chunk_size"}
        sizes |= dict.fromkeys(names, case.window + 1)
    if case.chunk:
        sizes["attention_chunk_size"] = max(case.chunk, LEAST_CHUNK)
    if case.softcap:
        sizes["attn_logit_softcapping"] = float(min(case.softcap, LARGEST_CAP))
    # A history's toys have one head, whatever a server has.
    if not (case.is_history or case.mla or case.recurrent) and case.q_heads > 1:
        sizes |= {"num_attention_heads": case.q_heads, "num_key_value_heads": case.kv_heads}
        # Some classes insist on a hidden size that their heads divide.
        sizes["hidden_size"] = -(-text["hidden_size"] // (32 * case.q_heads)) * 32 * case.q_heads
    if not (case.is_history or case.mla or case.recurrent) and case.head_dim != 64:
        sizes["head_dim"] = case.head_dim
    return sizes


def _draft_config(case: Case, draft: str) -> str:
    own: Config = {"is_causal": True} if case.causal_block else {}
    own |= {"sample_from_anchor": case.from_anchor} if draft == "dspark" else {}
    return json.dumps(merged(DRAFTS[draft].config, own)) if own else ""
