"""The toy target as one stage of a pipeline of two, each with one layer."""

from typing import Any

import torch
from torch import Tensor

from specdiff.harness.device.graphs import as_pure_kernel
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.loop.hidden import packed, unpacked
from specdiff.harness.sglang_adapter.loop.models import TargetToy, Toys
from specdiff.reference.toy_models import PRIME, VOCAB_SIZE

_PROXY = Name("sglang.srt.model_executor.forward_batch_info:PPProxyTensors")


class StageToy(TargetToy):
    """The first stage hands on its tokens and what its layer saw, as a real one its states."""

    def __init__(self, toys: Toys, config: Any, **_: object) -> None:
        super().__init__(toys, config)
        self.start_layer, self.end_layer = current.place.stage, current.place.stage + 1

    def forward(  # type: ignore[override]
        self, input_ids: Tensor, positions: Tensor, forward_batch: Any, pp_proxy_tensors: Any = None
    ) -> Any:
        self._note_the_verify(forward_batch)
        self._note_the_call(forward_batch)
        positions, tokens = self._rotary(positions, forward_batch), input_ids
        if self.start_layer:
            tokens = pp_proxy_tensors["residual"][:, 0]
        keys, *inputs = self._before_attention(tokens, positions, None)
        means = self.attention(keys, forward_batch)
        if not self.start_layer:
            seen = self._handed_on(means, inputs[1])
            return _PROXY({"hidden_states": seen, "residual": self.model.embed_tokens(tokens)})
        last = self._finished(means, pp_proxy_tensors["hidden_states"], *inputs)
        return self.logits_processor(input_ids, last, self.lm_head, forward_batch, None)

    @as_pure_kernel
    def _handed_on(self, means: list[Tensor], positions: Tensor) -> Tensor:
        seen = self.attention.seen(means, positions)
        no_logits = torch.zeros(len(seen), VOCAB_SIZE, dtype=self._models.dtype)
        return packed(no_logits, (seen, 0 * seen))

    @as_pure_kernel
    def _finished(
        self, means: list[Tensor], before: Tensor, tokens: Tensor, positions: Tensor, *zero: Tensor
    ) -> Tensor:
        seen = (unpacked(before)[0] + self.attention.seen(means, positions)) % PRIME
        self._toys.log.write(self._number, tokens, positions, *zero, seen)
        return self._output(tokens, positions, (zero[0], zero[1]), seen)
