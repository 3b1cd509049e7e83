"""Writes the files that a history's server is started on: configs, a tokenizer and settings."""

import json
import os
import tempfile
from functools import cache
from pathlib import Path

import torch
from tokenizers import Tokenizer, models

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.cases.features.eagle import adaptive_settings
from specdiff.cases.validity import MLA_HEAD_DIM, MLA_VALUE_DIM
from specdiff.harness.cluster.processes import Link
from specdiff.harness.environment.kernel_cache import digest_of
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.indexer import SPARSE_DRAFT, SPARSE_MODEL, sparse_config
from specdiff.harness.sglang_adapter.loop.hidden import HIDDEN_SIZE
from specdiff.harness.sglang_adapter.loop.recurrent import toy_shape
from specdiff.harness.sglang_adapter.recurrent import HYBRIDS, hybrid_config
from specdiff.reference.masks import Reach
from specdiff.reference.toy_models import CHANNELS, MASK_TOKEN, VOCAB_SIZE, ToyModels

TARGET, DRAFT = "SpecdiffForCausalLM", "SpecdiffForCausalLMEagle"


def architectures(case: Case) -> tuple[str, str]:
    """The names under which SGLang asks for the target and the draft."""
    if case.index_topk:
        return SPARSE_MODEL, SPARSE_DRAFT if has_mla(case, draft=True) else DRAFT
    return HYBRIDS.get(case.state, TARGET), DRAFT


def text_of(tokens: list[int]) -> str:
    """What the toy tokenizer decodes the tokens to."""
    return " ".join(f"<{token}>" for token in tokens)


def has_mla(case: Case, *, draft: bool) -> bool:
    """A block draft has plain heads, whatever its target has."""
    return case.mla and not (draft and ALGORITHMS[case.algorithm].drafts_blocks)


def has_mrope(case: Case, *, draft: bool) -> bool:
    """SGLang's other drafts take plain positions, whatever their target does."""
    return "mrope" in case.switches and (not draft or case.algorithm == "eagle3")


def file_flags(case: Case, toys: ToyModels) -> dict[str, object]:
    """The server's flags that name files."""
    target = _config(TARGET, case, toys.target_layers)
    if case.recurrent:  # Each rank has one head.
        shape = toy_shape(case)._replace(key_heads=case.attn_tp, heads=case.attn_tp)
        target |= hybrid_config(shape)
    flags: dict[str, object] = {"model_path": model_folder(target)}
    if ALGORITHMS[case.algorithm].toy_draft:
        config = _config(DRAFT, case, toys.draft_layers) | _draft_settings(case, toys)
        flags["speculative_draft_model_path"] = model_folder(config)
    if case.token_map and not toys.captured:
        torch.save(toys.draft_vocabulary, path := _own_file("token_map.pt"))
        flags["speculative_token_map"] = str(path)
    if case.adaptive:
        (path := _own_file("adaptive.json")).write_text(json.dumps(adaptive_settings(case)))
        flags |= {"speculative_adaptive": True, "speculative_adaptive_config": str(path)}
    return flags


def _config(architecture: str, case: Case, layers: tuple[Reach, ...]) -> dict[str, object]:
    config: dict[str, object] = {
        "architectures": [architecture],
        "model_type": "llama",
        "hidden_size": HIDDEN_SIZE,
        "head_dim": CHANNELS,
        "num_attention_heads": current.place.heads,
        "num_key_value_heads": current.place.heads,
        "num_hidden_layers": len(layers),
        "vocab_size": VOCAB_SIZE,
        "max_position_embeddings": case.context_len,
        "dtype": case.dtype,
        "eos_token_id": None,
    }
    if has_mrope(case, draft=architecture == DRAFT):
        config["rope_scaling"] = {"rope_type": "default", "mrope_section": [8, 12, 12]}
    if "experts" in case.switches:  # Only then does SGLang set up its MoE.
        config["num_experts_per_tok"] = 1
    if layers[0].window:
        config["sliding_window"] = layers[0].window + 1
    if layers[0].chunk:
        config["attention_chunk_size"] = case.chunk
    if case.full_layers and (architecture == TARGET or case.local_draft):
        config |= {"is_hybrid_swa": True, "hybrid_layer_pattern": [int(r.local) for r in layers]}
    if has_mla(case, draft=architecture == DRAFT):
        rope = MLA_HEAD_DIM - MLA_VALUE_DIM
        config |= {"use_mla": True, "kv_lora_rank": MLA_VALUE_DIM, "qk_rope_head_dim": rope}
        config |= {"qk_nope_head_dim": CHANNELS, "v_head_dim": CHANNELS}
        if case.index_topk:
            config |= sparse_config(case) | {"model_type": "deepseek_v3"}
    return config


def _draft_settings(case: Case, toys: ToyModels) -> dict[str, object]:
    if case.algorithm == "multi_layer" and "memory_budget" in case.switches:
        return {"num_nextn_predict_layers": case.steps}  # A real one states how many models it has.
    if not ALGORITHMS[case.algorithm].drafts_blocks:
        return {"num_nextn_predict_layers": 1} if "packed_draft" in case.switches else {}
    block = {"mask_token_id": MASK_TOKEN, "target_layer_ids": [0] * toys.captured}
    markov = {"markov_rank": VOCAB_SIZE, "markov_head_type": "vanilla"}
    markov["sample_from_anchor"] = case.from_anchor
    if toys.draft_layers[0].window:
        markov["layer_types"] = ["sliding_attention"]
    return {"dflash_config": block, "is_causal": case.causal_block, **markov}


@cache
def scratch() -> Path:
    return Path(tempfile.mkdtemp(prefix="loop-"))


def _own_file(name: str) -> Path:
    return (
        scratch() / f"{Link.now.place.index if Link.now else os.getpid()}-{name}"
    )  # Ranks share the folder.


def model_folder(config: dict[str, object], vocab_size: int = VOCAB_SIZE, end: str = "") -> str:
    """`end` is the text of the token that ends a request, if any does."""
    text = json.dumps(config)
    if not (folder := _own_file(digest_of(text, vocab_size, end))).exists():
        # A rank may be killed as it writes.
        _write(unfinished := Path(tempfile.mkdtemp(dir=scratch())), text, vocab_size, end)
        unfinished.rename(folder)
    return str(folder)


def _write(folder: Path, config: str, vocab_size: int, end: str) -> None:
    (folder / "config.json").write_text(config)
    vocabulary = {text_of([token]): token for token in range(vocab_size)}
    Tokenizer(models.WordLevel(vocabulary, text_of([0]))).save(str(folder / "tokenizer.json"))
    kind = {"tokenizer_class": "PreTrainedTokenizerFast"} | ({"eos_token": end} if end else {})
    (folder / "tokenizer_config.json").write_text(json.dumps(kind))
