"""A tiny target and draft model, whose arithmetic is exact on any device.

A token's key marks a few channels, and attention counts the marks that it sees. The counts are
reduced to a digest, which is the hidden state and seeds the logits. So one wrong key, position or
hidden state changes all that follows, and no two logits are ever nearly tied.

Whole numbers may be ints or int64 tensors.
"""

from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

N = TypeVar("N", int, Tensor)

VOCAB_SIZE = 64
CHANNELS = 64
MARKS = 3
PRIME = (1 << 31) - 1
AGREEMENT_PERCENT = 70
# Where the draft disagrees, it ranks the target's token up to this far down.
WORST_RANK = 4


def mix(a: N, b: N | int) -> N:
    if isinstance(a, Tensor) and a.is_cpu:  # On a few numbers NumPy is several times as fast.
        return torch.from_numpy(_mix(a.numpy(), b.numpy() if isinstance(b, Tensor) else b))
    mixed: N = _mix(a, b)
    return mixed


def _mix(a: Any, b: Any) -> Any:
    x = (a * 1_103_515_245 + (b * 214_013 + 12_345)) % PRIME  # It fits int64 for 32-bit numbers.
    x = (x ^ (x >> 13)) * 1_597_334_677 % PRIME
    return (x ^ (x >> 16)) * 48_271 % PRIME


def channel_weight(channel: N) -> N:
    return mix(channel, 1)


def marked_channels(key: N) -> list[N]:
    return [mix(key, mark) % CHANNELS for mark in range(MARKS)]


def digest(key: N) -> N:
    """A key's digest. That of several keys is the sum of theirs, modulo PRIME."""
    first, second, third = map(channel_weight, marked_channels(key))
    return (first + second + third) % PRIME


def digest_of_counts(counts: Tensor) -> Tensor:
    weights = channel_weight(torch.arange(CHANNELS, device=counts.device))
    return (counts.long() * weights).sum(-1) % PRIME


@dataclass(frozen=True)
class ToyModels:
    """Both models. A hidden state is a digest of the target's keys and one of the draft's."""

    seed: int
    dtype: torch.dtype

    def target_key(self, token: N, position: N) -> N:
        return mix(mix(token, self.seed % PRIME), position)

    def draft_key(self, token: N, position: N, hidden: tuple[N, N]) -> N:
        return mix(mix(self.target_key(token, position), hidden[0]), hidden[1])

    def predicted_state(self, token: N, position: N, hidden: tuple[N, N]) -> N:
        """The target's state after `token`, as foreseen by the draft, which is one behind."""
        return (hidden[0] + digest(self.target_key(token, position + 1))) % PRIME

    def target_logits(self, state: Tensor | int) -> Tensor:
        """[rows, vocabulary], or [vocabulary] for an int."""
        return self._logits(self._ranks(_column(state)), _column(state))

    def draft_logits(self, state: Tensor | int, own: Tensor | int) -> Tensor:
        """The target's ranking, with its first token now and then moved down."""
        ranks, salt = self._ranks(_column(state)), _column(own)
        disagrees = mix(salt, 2) % 100 >= AGREEMENT_PERCENT
        demotion = (1 + mix(salt, 3) % WORST_RANK) * disagrees
        demoted = torch.where(ranks == 0, demotion, ranks - (ranks <= demotion).long())
        return self._logits(demoted, salt)

    def _ranks(self, state: N) -> Tensor:
        """A rotation of the tokens by an odd stride, which is a permutation."""
        tokens = torch.arange(VOCAB_SIZE, device=getattr(state, "device", "cpu"))
        return (tokens * (mix(state, 4) | 1) + mix(state, 5)) % VOCAB_SIZE

    def _logits(self, ranks: Tensor, salt: N) -> Tensor:
        """Turns ranks into logits. The gap varies by row, so that paths are seldom nearly tied."""
        gap = (1024 + mix(salt, 6) % 4096) / 2048
        return (-gap * ranks.float()).to(self.dtype)


def _column(values: Tensor | int) -> Any:
    return values[:, None] if isinstance(values, Tensor) else values
