"""The toy target with the LoRA through which UNO drafts."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from specdiff.harness.device.graphs import as_pure_kernel
from specdiff.harness.faults import Fake, Stub
from specdiff.harness.sglang_adapter.features.uno import LORA_ID
from specdiff.harness.sglang_adapter.loop.hidden import packed
from specdiff.harness.sglang_adapter.loop.models import TargetToy, Toys


class Adapters(Fake):
    """Stands in for SGLang's LoRA manager. Like it, it tells the layers which rows are adapted."""

    attn_dp_enabled, supports_prefill_cuda_graph = False, True

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self.lora_backend = Stub(batch_info=None, skip_inactive_dense_lora=False)

    def prepare_lora_token_segments(
        self, *, lora_ids: Sequence[str | None], segment_lens: Sequence[int]
    ) -> None:
        segments = zip(lora_ids, segment_lens, strict=True)
        rows = [name == LORA_ID for name, length in segments for _ in range(length)]
        self.lora_backend.batch_info = Stub(rows=torch.tensor(rows, device=self._device))

    def prepare_lora_batch(self, batch: Any) -> None:
        """A batch's requests have no adapters of their own."""
        self.reset_lora_batch()

    def reset_lora_batch(self) -> None:
        self.lora_backend.batch_info = None

    def can_use_prefill_cuda_graph(self, batch: Any) -> bool:
        return True

    def _nothing_to_do(self, *args: object, **kwargs: object) -> None:
        pass

    fetch_new_loras = reset_routing_cache = _nothing_to_do
    init_decode_cuda_graph_batch_info = init_prefill_cuda_graph_batch_info = _nothing_to_do


class AdaptedTarget(TargetToy):
    """An adapted row has another key, and guesses where its block's first token leads."""

    def __init__(self, toys: Toys, config: Any, **_: object) -> None:
        super().__init__(toys, config)
        device, self._width = self.lm_head.weight.device, toys.case.steps + 1
        self.adapters = Adapters(device)
        self._guesses = toys.models.habitual_tokens(toys.case.steps).to(device)

    def _states(self, tokens: Tensor, positions: Tensor, batch: Any) -> list[Tensor]:
        if not (routing := self.adapters.lora_backend.batch_info):
            return super()._states(tokens, positions, batch)
        self._note_the_call(batch)
        tokens, positions = tokens.long(), self._rotary(positions, batch)
        means = self.attention(self._keys(tokens, positions, routing.rows), batch)
        return [self._block_output(means, tokens, positions, routing.rows)]

    @as_pure_kernel
    def _keys(self, tokens: Tensor, positions: Tensor, adapted: Tensor) -> Tensor:
        own = self._models.draft_key(tokens, positions, (adapted.long(), 0 * tokens))
        return torch.where(adapted, own, self._models.target_key(tokens, positions))

    @as_pure_kernel
    def _block_output(
        self, means: list[Tensor], tokens: Tensor, positions: Tensor, adapted: Tensor
    ) -> Tensor:
        seen = self.attention.seen(means, positions)
        rows = torch.arange(len(tokens), device=tokens.device)
        self._toys.log.write(self._number, tokens, positions, adapted.long(), 0 * seen, seen)
        column = rows % self._width
        guesses = self._guesses[column, tokens[rows - column]]
        drafts = self._models.draft_logits(guesses, positions, seen)
        logits = torch.where(adapted[:, None], drafts, self._models.target_logits(tokens, seen))
        return packed(logits, (seen, 0 * seen))
