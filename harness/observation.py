"""What a backend did with a workload. The oracles judge this and nothing else."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import torch
from torch import Tensor

from specdiff.harness.workload import Layer, Workload

# What unused slots hold. Finite, since a kernel may multiply them by zero; within FP8's range.
K_POISON, V_POISON = 8.0, 256.0
INDEX_POISON = 448.0  # It outscores every key.
STATE_POISON = 3.0


@cache
def _as_bits(value: float, dtype: torch.dtype, bits: torch.dtype) -> Tensor:
    return torch.tensor(value, device="cpu").to(dtype).view(bits)


@dataclass(frozen=True)
class Cache:
    """One layer's buffers, [slots, kv_heads, d], and the slot of each token. MLA has no `v`.

    `scratch` lists slots that the backend may fill as it likes.
    """

    k: Tensor
    v: Tensor | None
    slots: Tensor
    scratch: Tensor

    def contents(
        self, workload: Workload, layer: Layer
    ) -> Iterator[tuple[str, Tensor, Tensor, Tensor]]:
        """Yields for K and for V: the name, the buffer, what each token stores, and the poison.

        All as integers: equal means bit for bit, and torch cannot index FP8.
        """
        k_poison = V_POISON if self.v is None else K_POISON
        parts = [("K", self.k, layer.k, workload.k_scale, k_poison)]
        if self.v is not None:
            parts.append(("V", self.v, layer.v, workload.v_scale, V_POISON))
        bits = torch.uint8 if workload.case.fp8 else torch.int16
        for name, buffer, values, scale, poison in parts:
            stored = (values / scale).to(workload.kv_dtype) if workload.case.fp8 else values
            filler = _as_bits(poison, workload.kv_dtype, bits)
            yield name, buffer.view(bits), stored.view(bits), filler

    def fill(self, workload: Workload, layer: Layer) -> None:
        """Sets the buffers as they are before the pass: prefixes cached, poison elsewhere."""
        cached = slice(workload.new_tokens, None)
        slots = self.slots[cached]
        for _, buffer, stored, poison in self.contents(workload, layer):
            buffer.fill_(poison)
            buffer.index_put_((slots,), stored[cached])


@dataclass(frozen=True)
class States:
    """One recurrent layer after the pass and its commit, with each request's slot."""

    output: Tensor  # [new tokens, heads, size]
    windows: Tensor  # [slots, width - 1, channels], oldest first, as Q, K and V
    states: Tensor  # [slots, heads, V, K]
    slots: list[int]


@dataclass(frozen=True)
class Observation:
    outputs: list[Tensor]  # for each layer: [new tokens, heads, v_head_dim]
    caches: list[Cache]
    changed_inputs: list[str] = field(default_factory=list)
    index_keys: list[Tensor] = field(default_factory=list)  # for each indexer: [slots, d]
    states: list[States] = field(default_factory=list)
