"""Lays a model's parameters out as the tensors of a published checkpoint."""

import re
from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from specdiff.cases.models.records import Config, Tensors

_PARTS = {
    "qkv_proj": ("q_proj", "k_proj", "v_proj"),
    "gate_up_proj": ("gate_proj", "up_proj"),
    "in_proj_qkvz": ("in_proj_qkv", "in_proj_z"),
    "in_proj_ba": ("in_proj_b", "in_proj_a"),
    "fused_qkv_a_proj_with_mqa": ("q_a_proj", "kv_a_proj_with_mqa"),
}
_EXPERTS = re.compile(r"(.*)\.experts\.w(13|2)_weight$")


def tensors_of(
    name: str, value: Tensor, model: nn.Module, layout: Tensors, depth: int
) -> Iterator[tuple[str, Tensor]]:
    """The tensors of one parameter. In a name, {depth} is the number of the target's layers."""
    whole = layout.whole and re.search(layout.whole, name)
    for own, tensor in [(name, value)] if whole else _unfused(name, value, model):
        for pattern, new in (layout.names or {}).items():
            own = re.sub(pattern, new.replace("{depth}", str(depth)), own)
        yield own, tensor


def share_keys_as_values(name: str, value: Tensor, owner: Any, config: Config) -> None:
    """With Gemma 4's `attention_k_eq_v`, a full layer has one tensor for both."""
    found = config.get("attention_k_eq_v") and re.search(r"layers\.(\d+)\..*qkv_proj", name)
    if found and config["layer_types"][int(found[1])] == "full_attention":
        _, keys, values = value.split(owner.output_sizes)
        values.copy_(keys)


def _unfused(name: str, value: Tensor, model: Any) -> Iterator[tuple[str, Tensor]]:
    path, _, kind = name.rpartition(".")
    parent, _, layer = path.rpartition(".")
    if experts := _EXPERTS.match(name):
        routed = len(value) - model.get_submodule(path).num_fused_shared_experts
        parts = ("gate_proj", "up_proj") if experts[2] == "13" else ("down_proj",)
        for number, expert in enumerate(value):
            own = f"experts.{number}" if number < routed else "shared_experts"
            names = (f"{experts[1]}.{own}.{part}.weight" for part in parts)
            yield from zip(names, expert.chunk(len(parts)), strict=True)
    elif layer in _PARTS:
        if layer == "fused_qkv_a_proj_with_mqa":
            sizes = [model.get_submodule(parent).q_lora_rank]
        else:
            sizes = list(model.get_submodule(path).output_sizes)
            sizes = [sum(sizes[:3])] if layer == "in_proj_qkvz" else sizes[:-1]
        names = (f"{parent}.{part}.{kind}" for part in _PARTS[layer])
        yield from zip(names, value.split([*sizes, len(value) - sum(sizes)]), strict=True)
    else:
        yield name, value
