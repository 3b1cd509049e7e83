"""A rank's share of a toy model's heads and vocabulary."""

from typing import Any

import torch
from sglang.srt.layers.vocab_parallel_embedding import VocabParallelEmbeddingShardIndices
from torch import Tensor, nn

from specdiff.harness.faults import Fake
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.loop.hidden import HIDDEN_SIZE
from specdiff.reference.toy_models import CHANNELS, VOCAB_SIZE

PADDING = 8  # rows of a sharded float32 head, as where a vocabulary does not divide evenly


class Heads:
    """Head `n` keeps its marks `n` channels further on, and gives every `total`th of the output."""

    def __init__(self, *, mla: bool = False) -> None:
        self.total, self._mla, self._group, rank = current.place.heads, mla, None, 0
        if self.total > 1:
            self._group = releases.PARALLEL().attn_tp_group
            rank = self._group.rank_in_group
        self.count = self.total // (self._group.world_size if self._group else 1)
        self._own = range(rank * self.count, (rank + 1) * self.count)

    def spread(self, marks: Tensor) -> Tensor:
        """[tokens, heads * channels]. MLA's heads share one latent."""
        if self.total == 1 or self._mla:
            return marks
        return torch.cat([marks.roll(head, 1) for head in self._own], 1)

    def gathered(self, output: Tensor) -> Tensor:
        """Sums over the ranks, as a layer's output projection does."""
        if not self._group:
            return output
        channels = torch.arange(CHANNELS, device=output.device)
        heads = zip(self._own, self._apart(output), strict=True)
        own = torch.stack([mean * (channels % self.total == head) for head, mean in heads]).sum(0)
        return self._group.all_reduce(own)  # type: ignore[no-any-return]

    def stored(self, cache: Tensor) -> Tensor:
        """The marks in each slot. Heads that differ give those of no key."""
        first, *others = self._apart(cache.float())
        return sum(((other - first).abs() for other in others), first)

    def _apart(self, rows: Tensor) -> list[Tensor]:
        heads = zip(self._own, rows.chunk(self.count, 1), strict=True)
        return [own if self._mla else own.roll(-head, 1) for head, own in heads]


class Head(Fake):
    """Selects the logits from a hidden state."""

    quant_method, org_vocab_size = None, VOCAB_SIZE

    def __init__(self, dtype: torch.dtype, logits_processor: Any, tokens: Tensor | None) -> None:
        """`tokens` are those of a draft that has a vocabulary of its own."""
        self.tp_size, rank = 1, 0
        if current.case.tp > 1:
            parallel, of_attention = releases.PARALLEL(), logits_processor.use_attn_tp_group
            self.tp_group = parallel.attn_tp_group if of_attention else parallel.tp_group
            self.tp_size, rank = self.tp_group.world_size, self.tp_group.rank_in_group
        whole = torch.eye(VOCAB_SIZE, HIDDEN_SIZE, dtype=dtype)
        whole = whole if tokens is None else whole[tokens]
        if self.tp_size > 1 and dtype == torch.float32 and not current.case.token_map:
            whole = nn.functional.pad(whole, (0, 0, 0, PADDING))
        self.weight, rows = whole.chunk(self.tp_size)[rank], max(len(whole), VOCAB_SIZE)
        padded = [n * rows // self.tp_size for n in (rank, rank + 1)]
        own, none = [min(end, VOCAB_SIZE) for end in padded], (VOCAB_SIZE, VOCAB_SIZE)
        self.shard_indices = VocabParallelEmbeddingShardIndices(*padded, *none, *own, *none)
