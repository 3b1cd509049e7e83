"""The toy models as SGLang models: their attention, KV cache and logits processor are real."""

from typing import Any

import torch
from sglang.srt.layers.logits_processor import LogitsProcessor
from sglang.srt.layers.radix_attention import RadixAttention
from torch import Tensor, nn

from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.device.sightings import note_model_call
from specdiff.harness.faults import Fake, HarnessFault
from specdiff.harness.oracles.history.events import Call
from specdiff.reference.generation import Row
from specdiff.reference.toy_models import (
    CHANNELS,
    VOCAB_SIZE,
    ToyModels,
    digest_of_counts,
    marked_channels,
)

# A hidden state is the logits, and then the bytes of its two digests: bfloat16 holds those exactly.
_BYTES = 4
HIDDEN_SIZE = 2 * VOCAB_SIZE
LOG_ROWS = 1 << 14


def hf_config(architecture: str, context_len: int, dtype: str) -> dict[str, object]:
    return {
        "architectures": [architecture],
        "model_type": "llama",
        "hidden_size": HIDDEN_SIZE,
        "head_dim": CHANNELS,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "num_hidden_layers": 1,
        "vocab_size": VOCAB_SIZE,
        "max_position_embeddings": context_len,
        "dtype": dtype,
        "eos_token_id": None,
    }


class CallLog:
    """Every row that passes through a model. It is kept on the device, so graphs write it too."""

    def __init__(self, device: str) -> None:
        self._rows = torch.zeros(LOG_ROWS, 7, dtype=torch.int64, device=device)
        self._count = torch.zeros((), dtype=torch.int64, device=device)

    def write(self, draft: bool, *columns: Tensor) -> None:
        index = torch.arange(len(columns[0]), device=self._rows.device)
        rows = torch.stack([index, torch.full_like(index, draft), *columns], 1)
        self._rows.index_copy_(0, (self._count + index) % LOG_ROWS, rows)
        self._count += len(index)

    def clear(self) -> None:
        self._count.zero_()

    def calls(self) -> list[Call]:
        if (count := int(self._count)) > LOG_ROWS:
            raise HarnessFault(f"one batch passed {count} tokens through the models")
        calls = []
        for index, draft, token, position, state, own, seen in self._rows[:count].tolist():
            if index == 0:
                calls.append(Call(bool(draft), []))
            calls[-1].rows.append(Row(token, position, (state, own), seen))
        return calls


class Head(Fake):
    """Selects the logits from a hidden state."""

    quant_method = None

    def __init__(self, dtype: torch.dtype) -> None:
        self.weight = torch.eye(VOCAB_SIZE, HIDDEN_SIZE, dtype=dtype)


class ToyModel(nn.Module):
    def __init__(
        self, models: ToyModels, log: CallLog, draft: bool, config: Any, **_: object
    ) -> None:
        super().__init__()
        self.config, self._models, self._log, self._draft = config, models, log, draft
        self.attention = RadixAttention(1, CHANNELS, 1.0, num_kv_heads=1, layer_id=0)
        self.lm_head = Head(models.dtype)
        self.logits_processor = LogitsProcessor(config)

    def get_embed_and_head(self) -> tuple[Tensor, Tensor]:
        return self.lm_head.weight, self.lm_head.weight

    def set_embed_and_head(self, embed: Tensor, head: Tensor) -> None:
        self.lm_head.weight = head

    def forward(self, input_ids: Tensor, positions: Tensor, forward_batch: Any) -> Any:
        note_model_call(forward_batch.forward_mode.name)
        packed = forward_batch.spec_info.hidden_states if self._draft else None
        inputs, v = self._before_attention(input_ids, positions, packed)
        # With Q = 0 attention is a mean, over one key for each position up to the query's own.
        mean = self.attention(torch.zeros_like(v), v.clone(), v, forward_batch)
        output = self._after_attention(mean, *inputs)
        return self.logits_processor(input_ids, output, self.lm_head, forward_batch)

    # On a CPU the toy models compute in NumPy, which a graph can record only as a kernel.
    @as_kernel
    def _before_attention(
        self, input_ids: Tensor, positions: Tensor, packed: Tensor | None
    ) -> tuple[tuple[Tensor, ...], Tensor]:
        """The inputs as whole numbers, and the V that marks each token's channels."""
        models, tokens, positions = self._models, input_ids.long(), positions.long()
        if packed is None:
            hidden = (torch.zeros_like(tokens), torch.zeros_like(tokens))
            keys = models.target_key(tokens, positions)
        else:
            hidden = _unpacked(packed)
            keys = models.draft_key(tokens, positions, hidden)
        channels = torch.arange(CHANNELS, device=keys.device)
        marks = (torch.stack(marked_channels(keys))[..., None] == channels).sum(0)
        return (tokens, positions, *hidden), marks.to(models.dtype)

    @as_kernel
    def _after_attention(
        self, mean: Tensor, tokens: Tensor, positions: Tensor, target: Tensor, own: Tensor
    ) -> Tensor:
        """Logs the rows, and returns their hidden states."""
        models, counts = self._models, mean.float() * (positions[:, None] + 1)
        seen = digest_of_counts(counts.nan_to_num(0, 0, 0).round())
        self._log.write(self._draft, tokens, positions, target, own, seen)
        if self._draft:
            state = (models.predicted_state(tokens, positions, (target, own)), seen)
            return _packed(models.draft_logits(*state), state)
        return _packed(models.target_logits(seen), (seen, own))


def _shifts(device: torch.device) -> Tensor:
    return 8 * torch.arange(_BYTES, device=device)


def _packed(logits: Tensor, digests: tuple[Tensor, Tensor]) -> Tensor:
    octets = (torch.stack(digests, 1)[..., None] >> _shifts(logits.device) & 255).flatten(1)
    used = torch.cat([logits, octets.to(logits.dtype)], 1)
    return nn.functional.pad(used, (0, HIDDEN_SIZE - used.shape[1]))


def _unpacked(hidden: Tensor) -> tuple[Tensor, Tensor]:
    octets = hidden[:, VOCAB_SIZE : VOCAB_SIZE + 2 * _BYTES].long().unflatten(1, (2, _BYTES))
    digests = (octets << _shifts(hidden.device)).sum(-1)
    return digests[:, 0], digests[:, 1]
