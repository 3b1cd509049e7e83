"""A case's tensors, on logical tokens.

The model has several layers that share one plan: for each kind of layer, one with random inputs
for the numeric oracle, and the count code's probes for the visibility oracle.
"""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from specdiff.cases.case import Case
from specdiff.harness.count_code import CountCode
from specdiff.harness.state_workload import StateWorkload
from specdiff.harness.transfers import to_device
from specdiff.reference.attention import Scoring
from specdiff.reference.masks import Reach
from specdiff.reference.modes import Layout
from specdiff.reference.selection import index_scores, selected
from specdiff.reference.tokens import PREFIX, Tokens, tokens_of
from specdiff.reference.toy_index import ORDERS, PLACES, index_keys, index_queries

FP8_DTYPES = {"fp8_e4m3": torch.float8_e4m3fn, "fp8_e5m2": torch.float8_e5m2}
# Not 1, so that forgetting one changes the answer; exact in every dtype after scaling.
FP8_K_SCALE, FP8_V_SCALE = 0.5, 4.0
SCALE_GAIN = 1.5
# In MLA prefill, a head's K and V are this many channels, projected from the latent.
EXPANDED_DIM = 128


def scoring_parts(heads: Tensor) -> Tensor:
    """The quarter of the latent that serves as each head's K in MLA prefill."""
    return heads % 4


@dataclass(frozen=True)
class Layer:
    """A layer's inputs. q: [new tokens, heads, d]. k, v: [all tokens, kv_heads, d], new first."""

    reach: Reach
    scoring: Scoring
    q: Tensor
    k: Tensor
    v: Tensor


@dataclass(frozen=True)
class IndexInputs:
    """A sparse model's indexer's. q: [new tokens, heads, d]. k: [all tokens, d], new first."""

    q: Tensor
    k: Tensor


@dataclass(frozen=True)
class LayerKind:
    """Indices of the layers that have one reach."""

    reach: Reach
    numeric: int
    probes: range


@dataclass(frozen=True)
class Sequence:
    """One request. `keys` holds its token numbers, prefix first; `queries` are the new ones."""

    tokens: Tokens
    keys: Tensor
    queries: slice


def _fields_of(case: Case, record: type) -> dict[str, Any]:
    """The case's values for the fields of `record`. This is how a feature reaches the reference."""
    return {f.name: getattr(case, f.name) for f in fields(record) if hasattr(case, f.name)}


def _times(values: Tensor, factor: float) -> Tensor:
    return values if factor == 1 else values * factor


class Workload:
    def __init__(self, case: Case, device: torch.device) -> None:
        self.case, self.device = case, device
        self.dtype: torch.dtype = getattr(torch, case.dtype)
        self.kv_dtype = FP8_DTYPES.get(case.kv_dtype, self.dtype)
        scaled = case.fp8 and not case.mla  # SGLang's MLA pool stores latents unscaled.
        self.k_scale, self.v_scale = (FP8_K_SCALE, FP8_V_SCALE) if scaled else (1.0, 1.0)
        self.new_tokens = sum(map(case.new_tokens, case.requests))
        self.code = CountCode.of(case)
        self.total_tokens = self.code.tokens
        self.sequences = self._number_tokens()
        self.layers: list[Layer] = []
        self.kinds: list[LayerKind] = []
        self._random = torch.Generator().manual_seed(case.seed)
        self.index = self._index_inputs() if case.index_topk else None
        self.states = StateWorkload(case, self._trees(), device) if case.recurrent else None
        self._add_kind(Reach(**_fields_of(case, Reach)))
        if case.full_layers:
            self._add_kind(Reach(bidirectional=case.bidirectional))

    @property
    def calls(self) -> list[Tensor]:
        """The new tokens of each model call, in batch order. Only draft decode makes several."""
        new = torch.arange(self.new_tokens, device=self.device)
        if not self.case.grows_branches:
            return [new]
        by_step = new.view(len(self.sequences), -1, self.case.topk).unbind(1)
        return [step.flatten() for step in by_step]

    @property
    def call_tokens(self) -> int:
        """How many new tokens each model call has."""
        return len(self.sequences) * self.case.topk if self.case.grows_branches else self.new_tokens

    def locate(self, token: int, preferred: int) -> tuple[int, int]:
        """A token's request and key index. Shared tokens count as the preferred request's."""
        for request in (preferred, *range(len(self.sequences))):
            found = (self.sequences[request].keys == token).nonzero()
            if len(found):
                return request, int(found[0])
        raise IndexError(token)

    def name(self, request: int, key: int) -> str:
        """What a person would call one of a request's keys."""
        new = key - self.sequences[request].tokens.prefix
        if new < 0:
            return f"prefix token {key}"
        if self.case.grows_branches:
            return f"branch {new % self.case.topk} step {new // self.case.topk}"
        return f"node {new}" if self.case.layout == Layout.TREE else f"new token {new}"

    def selected(self, seen: Tensor, queries: slice, keys: Tensor) -> Tensor:
        """Narrows a mask to what a sparse layer selects. Both are given by token number."""
        if self.index is None or seen.shape[1] <= self.case.index_topk:
            return seen
        q, k = self.index.q[queries], self.index.k[keys]
        return selected(seen, index_scores(q, k, torch.tensor(PLACES)), self.case.index_topk)

    def _index_inputs(self) -> IndexInputs:
        ranks = [torch.randperm(self.total_tokens, generator=self._random) for _ in range(ORDERS)]
        orders = torch.randint(ORDERS, (self.new_tokens,), generator=self._random)
        parts = index_queries(orders), index_keys(torch.stack(ranks, 1))
        return IndexInputs(*(to_device(part, self.device) for part in parts))

    def _trees(self) -> list[tuple[int, ...]]:
        tokens = (sequence.tokens for sequence in self.sequences)
        return [one.parents or tuple(range(PREFIX, one.new - 1)) for one in tokens]

    def _number_tokens(self) -> list[Sequence]:
        case, keys, requests = self.case, [], []
        next_new, next_cached = 0, self.new_tokens
        for request in case.requests:
            new, own = case.new_tokens(request), request.prefix - request.shared
            keys.append(self.new_tokens + np.arange(request.shared))
            keys += [next_cached + np.arange(own), next_new + np.arange(new)]
            tokens = tokens_of(case.mode, request.prefix, new, tree=request.tree, topk=case.topk)
            requests.append((tokens, slice(next_new, next_new + new)))
            next_new, next_cached = next_new + new, next_cached + own
        all_keys = to_device(torch.from_numpy(np.concatenate(keys)), self.device)
        by_request = all_keys.split_with_sizes([tokens.keys for tokens, _ in requests])
        return [
            Sequence(tokens, own_keys, queries)
            for (tokens, queries), own_keys in zip(requests, by_request, strict=True)
        ]

    def _normal(self, tokens: int, heads: int, dim: int, gain: float = 1.0) -> Tensor:
        # Drawn on the CPU, so both lanes get the same numbers. With an FP8 cache they are FP8
        # numbers, so that storing them loses nothing.
        values = to_device(torch.randn(tokens, heads, dim, generator=self._random), self.device)
        return _times(values, gain).to(self.kv_dtype).to(self.dtype)

    @cached_property
    def _probe_values(self) -> tuple[Tensor, ...]:
        return self.code.marks(self.case.kv_heads, self.dtype, self.device).unbind()

    def _add_kind(self, reach: Reach) -> None:
        case, first = self.case, len(self.layers)
        scale = SCALE_GAIN / math.sqrt(case.head_dim)
        q_gain = max(1.0, case.softcap / 2)  # Scores must come near the cap for it to matter.
        q = self._normal(self.new_tokens, case.q_heads, case.head_dim, q_gain)
        if case.expands_mla:
            part = torch.arange(case.value_dim, device=self.device) // EXPANDED_DIM
            heads = torch.arange(case.q_heads, device=self.device)
            q[..., : case.value_dim] *= part == scoring_parts(heads)[:, None]
            q *= 2
        k = _times(self._normal(self.total_tokens, case.kv_heads, case.head_dim), self.k_scale)
        v = _times(self._normal(self.total_tokens, case.kv_heads, case.value_dim), self.v_scale)
        sinks = self._sinks(reach) if case.sinks else None
        scoring = replace(Scoring(scale, **_fields_of(case, Scoring)), sinks=sinks)
        self._add_layer(reach, scoring, q, k, v)

        # A sink of 0 weighs exactly as much as one key.
        probing = replace(scoring, sinks=None if sinks is None else torch.zeros_like(sinks))
        no_query = torch.zeros_like(q)
        for marks in self._probe_values:
            self._add_layer(reach, probing, no_query, k, marks)
        self.kinds.append(LayerKind(reach, first, range(first + 1, len(self.layers))))

    def _add_layer(self, reach: Reach, scoring: Scoring, q: Tensor, k: Tensor, v: Tensor) -> None:
        if self.case.mla:  # The value is the leading part of the latent key.
            k = torch.cat([v, k[..., v.shape[-1] :]], -1)
        self.layers.append(Layer(reach, scoring, q, k, v))

    def _sinks(self, reach: Reach) -> Tensor:
        """Logits that weigh about as much as all of a query's keys together."""
        keys = max(sequence.tokens.keys for sequence in self.sequences)
        keys = min(keys, reach.window or reach.chunk or keys)
        level = max(math.log(keys) + 1, 0.8 * self.case.softcap)
        logits = level + torch.rand(self.case.q_heads, generator=self._random) - 0.5
        return to_device(logits.bfloat16().float(), self.device)
