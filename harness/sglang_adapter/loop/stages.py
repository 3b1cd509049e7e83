"""The toy target as one stage of a pipeline, each with one layer."""

from typing import Any

import torch
from torch import Tensor

from specdiff.harness.device.graphs import as_pure_kernel
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.loop.hidden import packed, unpacked
from specdiff.harness.sglang_adapter.loop.models import Body, TargetToy, Toys
from specdiff.reference.toy_models import PRIME, VOCAB_SIZE

_PROXY = Name("sglang.srt.model_executor.forward_batch_info:PPProxyTensors")


class StageBody(Body):
    def forward(
        self,
        input_ids: Tensor,
        positions: Tensor,
        forward_batch: Any,
        input_embeds: Tensor | None = None,
        pp_proxy_tensors: Any = None,
    ) -> Any:
        tokens = input_ids if input_embeds is None else input_embeds[:, 0]
        return self._run(tokens, positions, forward_batch, pp_proxy_tensors)


class StageToy(TargetToy):
    """A stage hands on its tokens and what the layers so far saw, as a real one its states."""

    def __init__(self, toys: Toys, config: Any, **_: object) -> None:
        super().__init__(toys, config)
        self.model = StageBody(self.attention, toys.models.dtype, self._staged)
        self.start_layer, self.end_layer = current.place.stage, current.place.stage + 1
        self._is_last = current.place.is_last_stage

    def forward(
        self, input_ids: Tensor, positions: Tensor, forward_batch: Any, pp_proxy_tensors: Any = None
    ) -> Any:
        embeds = self.is_mrope_enabled and not self.start_layer
        embedded = self.model.embed_tokens(input_ids) if embeds else None
        states = self.model(
            input_ids, positions, forward_batch, embedded, pp_proxy_tensors=pp_proxy_tensors
        )
        if not self._is_last:
            return states
        last, *inner = states
        return self.logits_processor(input_ids, last, self.lm_head, forward_batch, inner or None)

    def _staged(self, tokens: Tensor, positions: Tensor, batch: Any, proxy: Any) -> Any:
        self._note_the_verify(batch)
        self._note_the_call(batch)
        tokens = proxy["residual"][:, 0] if self.start_layer else tokens
        keys, *inputs = self._before_attention(tokens, self._rotary(positions, batch), None)
        means = self.attention(keys, batch)
        if self._is_last:
            return self._with_inner(self._finished(means, proxy["hidden_states"], *inputs))
        before = [proxy["hidden_states"]] if self.start_layer else []
        seen = self._handed_on(means, inputs[1], *before)
        return _PROXY({"hidden_states": seen, "residual": self.model.embed_tokens(inputs[0])})

    @as_pure_kernel
    def _handed_on(self, means: list[Tensor], positions: Tensor, *before: Tensor) -> Tensor:
        seen = self.attention.seen(means, positions)
        seen = (seen + sum(unpacked(states)[0] for states in before)) % PRIME
        no_logits = torch.zeros(len(seen), VOCAB_SIZE, dtype=self._models.dtype)
        return packed(no_logits, (seen, 0 * seen))

    @as_pure_kernel
    def _finished(
        self, means: list[Tensor], before: Tensor, tokens: Tensor, positions: Tensor, *zero: Tensor
    ) -> Tensor:
        seen = (unpacked(before)[0] + self.attention.seen(means, positions)) % PRIME
        self._toys.log.write(self._number, tokens, positions, *zero, seen)
        return self._output(tokens, positions, (zero[0], zero[1]), seen)
