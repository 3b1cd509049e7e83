"""A toy model's attention layers. They are SGLang's own, and count the keys that they see."""

import math
from typing import Any

import torch
from sglang.srt.layers.radix_attention import AttentionType, RadixAttention
from torch import Tensor, nn

from specdiff.cases.case import Case
from specdiff.cases.validity import MLA_HEAD_DIM, MLA_VALUE_DIM
from specdiff.harness.backends.record import Backend
from specdiff.harness.device.graphs import as_pure_kernel
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter.indexer import Selector
from specdiff.harness.sglang_adapter.loop.shards import Heads
from specdiff.reference.masks import Reach
from specdiff.reference.toy_index import ORDERS, Selection, index_keys, index_queries, rank_of
from specdiff.reference.toy_models import (
    CHANNELS,
    PRIME,
    digest,
    digest_of_counts,
    key_in_layer,
    marked_channels,
)

SINK = 2.0
_SHARED_SELECTION = Name("sglang.srt.layers.attention.index_topk_share:IndexTopKShareState")


def marks_of(keys: Tensor, dtype: torch.dtype) -> Tensor:
    """[keys, channels]: how often each key marks each channel."""
    channels = torch.arange(CHANNELS, device=keys.device)
    return (torch.stack(marked_channels(keys))[..., None] == channels).sum(0).to(dtype)


class CountingAttention(nn.Module):
    """With Q = 0, attention is the mean of the marks of the keys that a query sees."""

    def __init__(
        self,
        case: Case,
        backend: Backend,
        reaches: tuple[Reach, ...],
        *,
        like_target: bool,
        mla: bool,
        own: range,
    ) -> None:
        """Only layers that are `like_target` have its sinks and logit cap."""
        super().__init__()
        self._reaches, self._own = [reaches[index] for index in own], own
        self._mla, self._splits_rope = mla, backend.splits_rope
        self._like_target = like_target
        self._dtype: torch.dtype = getattr(torch, case.dtype)
        self.heads = Heads(mla=mla)
        self._sinks = (
            torch.full((self.heads.count,), SINK, dtype=getattr(torch, backend.sink_dtype))
            if case.sinks and like_target
            else None
        )
        sparse = isinstance(reaches[0], Selection)
        self.selector = Selector(case, 0, torch.empty(0).device) if sparse else None
        self.layers = nn.ModuleList(
            RadixAttention(
                self.heads.count,
                MLA_HEAD_DIM if mla else CHANNELS,
                1.0,
                num_kv_heads=1 if mla else self.heads.count,
                layer_id=index + (case.recurrent and like_target),
                logit_cap=float(case.softcap if like_target else 0),
                v_head_dim=MLA_VALUE_DIM if mla else CHANNELS,
                sliding_window_size=reach.window or -1,
                attn_type=AttentionType["ENCODER_ONLY" if reach.bidirectional else "DECODER"],
                use_irope=bool(reach.chunk),
            )
            for index, reach in zip(own, self._reaches, strict=True)
        )

    def forward(self, keys: Tensor, batch: Any, *, stores: bool = True) -> list[Tensor]:
        """Each layer's mean. Without `stores`, the layers only read a cache."""
        extras = {} if self._sinks is None else {"sinks": self._sinks}
        means = []
        for layer, marks in zip(self.layers, self._marks(keys), strict=True):
            if self._mla:
                means.append(self._latent(layer, marks, batch, keys))
            else:
                k, v = (marks.clone(), marks) if stores else (None, None)
                means.append(layer(torch.zeros_like(marks), k, v, batch, stores, **extras))
        return list(map(self.heads.gathered, means))

    def seen(self, means: list[Tensor], positions: Tensor, lengths: Tensor | int = 0) -> Tensor:
        """The digest of each row's keys. A bidirectional layer needs its chains' `lengths`."""
        sink, total = 0.0 if self._sinks is None else math.exp(SINK), 0 * positions
        for reach, mean in zip(self._reaches, means, strict=True):
            start, stop = reach.span(positions, lengths)
            counts = mean.float() * (1 if self.selector else (stop - start)[:, None] + sink)
            total = total + digest_of_counts(counts.nan_to_num(0, 0, 0).round())
        return total % PRIME

    # On a CPU the toy models compute in NumPy, which a graph can record only as a kernel.
    @as_pure_kernel
    def _marks(self, keys: Tensor) -> list[Tensor]:
        marks = (marks_of(key_in_layer(keys, at), self._dtype) for at in self._own)
        return list(map(self.heads.spread, marks))

    def _latent(self, layer: Any, marks: Tensor, batch: Any, keys: Tensor) -> Tensor:
        """Absorbed MLA. The latent repeats the marks, and they are the rotary part too."""
        rope = marks[:, None]
        latent = rope.repeat(1, 1, MLA_VALUE_DIM // CHANNELS)
        if not self._splits_rope:
            k = torch.cat([latent, rope], -1)
            mean: Tensor = layer(self._queries(k), k, latent, batch)
            return self._first_channels(mean)
        extras = {"q_rope": self._queries(rope), "k_rope": rope}
        if self.selector:
            extras["topk_indices"] = self._selection(self.selector, keys, batch)
        output: Tensor = layer(self._queries(latent), latent, latent, batch, **extras)
        mean = self._first_channels(output)
        if not self.selector:
            return mean
        # How many keys a reused selection has does not follow from the position. So this is a sum.
        selected = (extras["topk_indices"] >= 0).sum(1, keepdim=True)
        # A reused selection has no rows for DP attention's padding, which the backend adds itself.
        return mean.float() * nn.functional.pad(selected, (0, 0, 0, len(mean) - len(selected)))

    def _queries(self, keys: Tensor) -> Tensor:
        return keys.new_zeros(len(keys), self.heads.count, keys.shape[-1])

    def _first_channels(self, output: Tensor) -> Tensor:
        heads: Tensor = output.flatten(1).unflatten(1, (self.heads.count, MLA_VALUE_DIM))
        return heads[..., :CHANNELS].flatten(1)

    def _selection(self, selector: Selector, keys: Tensor, batch: Any) -> Tensor:
        """A draft keeps its selection from step to step, as DeepSeek's NextN model does."""
        carried = None if self._like_target else _SHARED_SELECTION.get().from_mtp_carry(batch)
        chosen: Tensor | None = carried and carried.topk_indices
        if chosen is None:
            chosen = selector(*_index_inputs(keys, batch.positions), batch)
        if carried:
            carried.update(chosen)
            carried.publish()
        return chosen


@as_pure_kernel
def _index_inputs(keys: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    """An index key ends in the key's marks, so that its cache can be read as the others are."""
    positions = positions.long()
    ranks = [rank_of(digest(keys), positions, order) for order in range(ORDERS)]
    k = index_keys(torch.stack(ranks, 1))
    k[:, -CHANNELS:] = marks_of(keys, k.dtype)
    return index_queries(positions % ORDERS), k
