"""The toy target as an SGLang model: its attention, KV cache and logits processor are real."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass
from typing import Any

import torch
from sglang.srt.layers.logits_processor import LogitsProcessor
from torch import Tensor, nn

from specdiff.cases.case import Case
from specdiff.cases.features.operations import updates_weights
from specdiff.harness.backends.record import Backend
from specdiff.harness.device.graphs import as_pure_kernel
from specdiff.harness.device.launches import TARGETS_VERIFY, note_model_call
from specdiff.harness.faults import Fake, Stub
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.loop.attention import CountingAttention
from specdiff.harness.sglang_adapter.loop.call_log import CallLog
from specdiff.harness.sglang_adapter.loop.feed_forward import SharedMLP
from specdiff.harness.sglang_adapter.loop.hidden import HIDDEN_SIZE, packed, unpacked
from specdiff.harness.sglang_adapter.loop.model_files import has_mla, has_mrope
from specdiff.harness.sglang_adapter.loop.recurrent import ToyState
from specdiff.harness.sglang_adapter.loop.shards import Head
from specdiff.harness.sglang_adapter.recurrent import ATTENTION_BACKEND
from specdiff.harness.trace.events import Given
from specdiff.reference.toy_models import PRIME, VOCAB_SIZE, ToyModels

Hidden = tuple[Tensor, Tensor]
_FOR_EACH_REQUEST = (
    *("req_pool_indices", "seq_lens", "seq_lens_cpu"),
    *("extend_seq_lens", "extend_seq_lens_cpu", "extend_prefix_lens"),
)


@dataclass(frozen=True)
class Toys:
    """What the toy models of one history share."""

    case: Case
    backend: Backend
    models: ToyModels
    log: CallLog


def own_layers(models: ToyModels, model: int) -> range:
    """The numbers of the model's attention layers that this rank has."""
    if model or current.case.pp == 1:
        return range(len(models.draft_layers if model else models.target_layers))
    return range(current.place.stage, current.place.stage + 1)


class Embedding(Fake):
    """Fills a token's embedding with its number."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.weight = torch.arange(VOCAB_SIZE).to(dtype)[:, None].repeat(1, HIDDEN_SIZE)

    def __call__(self, tokens: Tensor) -> Tensor:
        return nn.functional.embedding(tokens, self.weight)


class Body(nn.Module, Fake):
    """The layers of a model without its head: the part that a prefill graph captures."""

    def __init__(
        self, attention: CountingAttention, dtype: torch.dtype, run: Callable[..., Any]
    ) -> None:
        super().__init__()
        self.embed_tokens = Embedding(dtype)
        self.layers = [Stub(attn=layer) for layer in attention.layers]
        if attention.selector:
            sparse = Stub(attn=attention.layers[0], indexer=attention.selector.indexer)
            self.layers = [Stub(self_attn=sparse)]
        self._run = run

    def forward(
        self,
        input_ids: Tensor,
        positions: Tensor,
        forward_batch: Any,
        input_embeds: Tensor | None = None,
    ) -> Any:
        tokens = input_ids if input_embeds is None else input_embeds[:, 0]
        return self._run(tokens, positions, forward_batch)


class ToyModel(nn.Module, Fake):
    """Gives each row a key, attends, and logs the row with what it saw."""

    model: Body

    def __init__(self, toys: Toys, config: Any, number: int, *, like_target: bool) -> None:
        super().__init__()
        self.config, self._toys, self._models, self._number = config, toys, toys.models, number
        layers = toys.models.draft_layers if number else toys.models.target_layers
        if window := layers[0].window:  # SGLang asks only a model that has this method.
            self.get_attention_sliding_window_size = lambda: window
        self.attention = CountingAttention(
            toys.case,
            toys.backend,
            layers,
            like_target=like_target,
            mla=has_mla(toys.case, draft=bool(number)),
            own=own_layers(toys.models, number),
        )
        self.recurrent = ToyState(toys.case, config) if toys.case.recurrent and not number else None
        self._mlp = SharedMLP(toys.case, draft=bool(number))
        self.is_mrope_enabled = has_mrope(toys.case, draft=bool(number))
        wide_head = "float32_head" in toys.case.switches
        # EAGLE3's draft has a head and a token map of its own. EAGLE's gets both from SGLang.
        own_map = number and toys.models.token_map and toys.models.captured
        self.hot_token_id = torch.tensor(toys.models.draft_vocabulary) if own_map else None
        if own_map:
            (config := copy(config)).vocab_size = len(toys.models.draft_vocabulary)
        self.logits_processor = LogitsProcessor(config)
        dtype = torch.float32 if wide_head else toys.models.dtype
        self.lm_head = Head(dtype, self.logits_processor, self.hot_token_id)
        self.version = torch.zeros(1, dtype=torch.int64)

    def load_weights(self, weights: Iterable[tuple[str, Tensor]]) -> None:
        """A toy's only weight is a version. It is logged, and changes no output."""
        for _, version in weights:
            self.version.copy_(version)

    def get_input_embeddings(self) -> Embedding:
        return self.model.embed_tokens

    def _read_the_weights(self) -> None:
        if updates_weights(self._toys.case):
            self._toys.log.note_version(self._number, self.version)

    def _note_the_call(self, batch: Any) -> None:
        note_model_call(batch.forward_mode.name)
        self._read_the_weights()
        fields = {name: getattr(batch, name) for name in _FOR_EACH_REQUEST}
        rows = {name: len(field) for name, field in fields.items() if field is not None}
        lacks_mrope = self.is_mrope_enabled and batch.mrope_positions is None
        mode = batch.forward_mode.name
        current.write(Given(self._number, mode, batch.batch_size, rows, lacks_mrope))

    def _rotary(self, positions: Tensor, batch: Any) -> Tensor:
        """Text has one position on all three of M-RoPE's axes, so a wrong axis shows in this."""
        if not self.is_mrope_enabled:
            return positions
        if batch.mrope_positions is None:  # The oracles have been told.
            return positions
        time, height, width = batch.mrope_positions
        return time + height - width  # type: ignore[no-any-return]

    def _hidden_states(
        self,
        tokens: Tensor,
        positions: Tensor,
        given: Tensor | None,
        batch: Any,
        stores: bool = True,
    ) -> Tensor:
        self._note_the_call(batch)
        positions = self._rotary(positions, batch)
        keys, *inputs = self._before_attention(tokens, positions, given)
        remembered = self.recurrent(keys, positions, batch) if self.recurrent else None
        means = self.attention(keys, batch, stores=stores)
        return self._mlp(self._after_attention(means, remembered, *inputs), batch)

    def _key(self, tokens: Tensor, positions: Tensor, hidden: Hidden) -> Tensor:
        raise NotImplementedError

    def _output(self, tokens: Tensor, positions: Tensor, hidden: Hidden, seen: Tensor) -> Tensor:
        raise NotImplementedError

    @as_pure_kernel
    def _before_attention(
        self, tokens: Tensor, positions: Tensor, given: Tensor | None
    ) -> tuple[Tensor, ...]:
        """The keys, and then the inputs as whole numbers."""
        tokens, positions = tokens.long(), positions.long()
        hidden = (0 * tokens, 0 * tokens) if given is None else unpacked(given)
        return self._key(tokens, positions, hidden), tokens, positions, *hidden

    @as_pure_kernel
    def _after_attention(
        self,
        means: list[Tensor],
        remembered: Tensor | None,
        tokens: Tensor,
        positions: Tensor,
        state: Tensor,
        own: Tensor,
    ) -> Tensor:
        seen = self.attention.seen(means, positions)
        if self.recurrent and remembered is not None:
            seen = (seen + self.recurrent.seen(remembered)) % PRIME
        self._toys.log.write(self._number, tokens, positions, state, own, seen)
        return self._output(tokens, positions, (state, own), seen)


class TargetToy(ToyModel):
    def __init__(self, toys: Toys, config: Any, **_: object) -> None:
        super().__init__(toys, config, 0, like_target=True)
        self._captured = 0
        self.model = Body(self.attention, toys.models.dtype, self._states)
        if self.recurrent:
            self.model.layers.insert(0, Stub(attn=self.recurrent.layer.attn))

    def get_embed_and_head(self) -> tuple[Tensor, Tensor]:
        return self.model.embed_tokens.weight, self.lm_head.weight

    def set_eagle3_layers_to_capture(self, layer_ids: list[int] | None = None) -> None:
        self._captured = len(layer_ids) if layer_ids else 3  # Real models take three by default.

    set_dflash_layers_to_capture = set_eagle3_layers_to_capture

    def forward(self, input_ids: Tensor, positions: Tensor, forward_batch: Any) -> Any:
        # A multimodal model embeds its tokens outside its layers.
        embedded = self.model.embed_tokens(input_ids) if self.is_mrope_enabled else None
        last, *inner = self.model(input_ids, positions, forward_batch, embedded)
        return self.logits_processor(input_ids, last, self.lm_head, forward_batch, inner or None)

    def _verifies_in_graphs(self) -> bool:
        """SGLang runs a compact verify eagerly, unless the backend says that it can replay one."""
        if not self._toys.case.compact:
            return True
        return bool(ATTENTION_BACKEND().supports_ragged_verify_graph)

    def _note_the_verify(self, batch: Any) -> None:
        if batch.forward_mode.is_target_verify() and self._verifies_in_graphs():
            note_model_call(TARGETS_VERIFY)

    def _states(self, tokens: Tensor, positions: Tensor, batch: Any) -> list[Tensor]:
        self._note_the_verify(batch)
        return self._with_inner(self._hidden_states(tokens, positions, None, batch))

    def _with_inner(self, last: Tensor) -> list[Tensor]:
        """The last hidden state, and then the inner ones: the same, each with its number."""
        if not self._captured:
            return [last]
        state, zero = unpacked(last)
        numbers = range(1, self._captured + 1)
        return [last, *(packed(last[:, :VOCAB_SIZE], (state, zero + n)) for n in numbers)]

    def _key(self, tokens: Tensor, positions: Tensor, hidden: Hidden) -> Tensor:
        return self._models.target_key(tokens, positions)

    def _output(self, tokens: Tensor, positions: Tensor, hidden: Hidden, seen: Tensor) -> Tensor:
        return packed(self._models.target_logits(tokens, seen), (seen, hidden[1]))
