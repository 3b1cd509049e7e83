"""The toy drafts that SGLang's EAGLE workers, and those built on them, load."""

from typing import Any

from torch import Tensor

from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter.loop.hidden import HIDDEN_SIZE, packed
from specdiff.harness.sglang_adapter.loop.models import Body, Hidden, ToyModel, Toys

_FROZEN_CONTEXT = Name("sglang.srt.speculative.frozen_kv_mtp_info:FrozenKVMTPContext")


class EagleToy(ToyModel):
    """Also EAGLE3's draft, and each of a multi-layer draft's models."""

    _like_target = False

    def __init__(self, toys: Toys, config: Any, draft_model_idx: int = 0, **_: object) -> None:
        super().__init__(toys, config, 1 + draft_model_idx, like_target=self._like_target)
        self.model = Body(self.attention, toys.models.dtype, self._drafted)
        self.num_stages = len(self.attention.layers)  # of this one model, whatever its config says
        if toys.case.index_topk:  # DeepSeek's NextN has none, and so gets no prefill graph.
            del self.model.layers

    def set_embed(self, embed: Tensor) -> None:
        pass

    def set_embed_and_head(self, embed: Tensor, head: Tensor) -> None:
        self.lm_head.weight = head

    def forward(
        self,
        input_ids: Tensor,
        positions: Tensor,
        forward_batch: Any,
        input_embeds: Tensor | None = None,
        **_: object,
    ) -> Any:
        output = self.model(input_ids, positions, forward_batch, input_embeds)
        return self.logits_processor(input_ids, output, self.lm_head, forward_batch)

    def _drafted(self, tokens: Tensor, positions: Tensor, batch: Any) -> Tensor:
        return self._hidden_states(tokens, positions, batch.spec_info.hidden_states, batch)

    def _key(self, tokens: Tensor, positions: Tensor, hidden: Hidden) -> Tensor:
        return self._models.draft_key(tokens, positions, hidden)

    def _output(self, tokens: Tensor, positions: Tensor, hidden: Hidden, seen: Tensor) -> Tensor:
        state = self._models.predicted_state(tokens, positions, hidden)
        return packed(self._models.draft_logits(tokens, state, seen), (state, seen))


class StandaloneToy(EagleToy):
    def _drafted(self, tokens: Tensor, positions: Tensor, batch: Any) -> Tensor:
        return self._hidden_states(tokens, positions, None, batch)


class FrozenToy(EagleToy):
    """Each of its layers reads the cache of the target's layer with that number."""

    _like_target = True
    backbone_hidden_size = HIDDEN_SIZE

    def build_frozen_kv_mtp_context(self, target_model: Any, target_token_to_kv_pool: Any) -> Any:
        same_layers = {index: index for index in range(len(self.attention.layers))}
        return _FROZEN_CONTEXT(target_token_to_kv_pool, same_layers)

    def bind_frozen_kv_context(self, context: Any) -> None:
        pass

    def _drafted(self, tokens: Tensor, positions: Tensor, batch: Any) -> Tensor:
        given = batch.spec_info.hidden_states
        return self._hidden_states(tokens, positions, given, batch, stores=False)
