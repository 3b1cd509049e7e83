"""A toy model's attention layers. They are SGLang's own, and count the keys that they see."""

import math
from typing import Any

import torch
from sglang.srt.layers.radix_attention import AttentionType, RadixAttention
from torch import Tensor, nn

from specdiff.cases.case import Case
from specdiff.cases.validity import MLA_HEAD_DIM, MLA_VALUE_DIM
from specdiff.harness.backends.record import Backend
from specdiff.harness.device.graphs import as_kernel
from specdiff.reference.masks import Reach
from specdiff.reference.toy_models import (
    CHANNELS,
    PRIME,
    digest_of_counts,
    key_in_layer,
    marked_channels,
)

SINK = 2.0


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
    ) -> None:
        """Only layers that are `like_target` have its sinks and logit cap."""
        super().__init__()
        self._reaches, self._mla, self._splits_rope = reaches, mla, backend.splits_rope
        self._dtype: torch.dtype = getattr(torch, case.dtype)
        self._sinks = (
            torch.full((1,), SINK, dtype=getattr(torch, backend.sink_dtype))
            if case.sinks and like_target
            else None
        )
        self.layers = nn.ModuleList(
            RadixAttention(
                1,
                MLA_HEAD_DIM if mla else CHANNELS,
                1.0,
                num_kv_heads=1,
                layer_id=index + (case.recurrent and like_target),
                logit_cap=float(case.softcap * like_target),
                v_head_dim=MLA_VALUE_DIM if mla else CHANNELS,
                sliding_window_size=reach.window or -1,
                attn_type=AttentionType["ENCODER_ONLY" if reach.bidirectional else "DECODER"],
                use_irope=bool(reach.chunk),
            )
            for index, reach in enumerate(reaches)
        )

    def forward(self, keys: Tensor, batch: Any, *, stores: bool = True) -> list[Tensor]:
        """Each layer's mean. Without `stores`, the layers only read a cache."""
        extras = {} if self._sinks is None else {"sinks": self._sinks}
        means = []
        for layer, marks in zip(self.layers, self._marks(keys), strict=True):
            if self._mla:
                means.append(self._latent(layer, marks, batch)[:, :CHANNELS])
            else:
                k, v = (marks.clone(), marks) if stores else (None, None)
                means.append(layer(torch.zeros_like(marks), k, v, batch, stores, **extras))
        return means

    def seen(self, means: list[Tensor], positions: Tensor, lengths: Tensor | int = 0) -> Tensor:
        """The digest of each row's keys. A bidirectional layer needs its chains' `lengths`."""
        sink, total = 0.0 if self._sinks is None else math.exp(SINK), 0 * positions
        for reach, mean in zip(self._reaches, means, strict=True):
            start, stop = reach.span(positions, lengths)
            counts = mean.float() * ((stop - start)[:, None] + sink)
            total = total + digest_of_counts(counts.nan_to_num(0, 0, 0).round())
        return total % PRIME

    # On a CPU the toy models compute in NumPy, which a graph can record only as a kernel.
    @as_kernel
    def _marks(self, keys: Tensor) -> list[Tensor]:
        return [marks_of(key_in_layer(keys, at), self._dtype) for at in range(len(self.layers))]

    def _latent(self, layer: Any, marks: Tensor, batch: Any) -> Tensor:
        """Absorbed MLA. The marks open the latent, and are the rotary part too."""
        rope = marks[:, None]
        latent = nn.functional.pad(rope, (0, MLA_VALUE_DIM - CHANNELS))
        if self._splits_rope:
            ropes = {"q_rope": torch.zeros_like(rope), "k_rope": rope}
            mean: Tensor = layer(torch.zeros_like(latent), latent, latent, batch, **ropes)
        else:
            k = torch.cat([latent, rope], -1)
            mean = layer(torch.zeros_like(k), k, latent, batch)
        return mean.flatten(1)
