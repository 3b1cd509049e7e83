"""A tiny target and draft model, whose arithmetic is exact on any device.

A token's key marks a few channels, and attention counts the marks that it sees. The counts are
reduced to a digest, which is the hidden state and seeds the logits. So one wrong key, position or
hidden state changes all that follows, and no two logits are ever nearly tied.

EAGLE's draft foresees that digest. No other can, and with a window not even EAGLE's. So there the
target is *habitual*: its next token mostly follows from its last, which a draft can guess and
which makes its text repeat.

Whole numbers may be ints or int64 tensors.
"""

from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from specdiff.reference.masks import Reach

N = TypeVar("N", int, Tensor)

VOCAB_SIZE = 64
CHANNELS = 64
MARKS = 3
PRIME = (1 << 31) - 1
AGREEMENT_PERCENT = 70
# Where the draft disagrees, it ranks the target's token up to this far down.
WORST_RANK = 4
# A habitual target tells this many kinds of token apart, and now and then forks in one of two ways.
HABITS, FORK_PERCENT, HABITUAL_AGREEMENT_PERCENT = 8, 16, 85
# With `long_runs`, so that even the deepest drafts are accepted.
RARE_FORK_PERCENT, HIGH_AGREEMENT_PERCENT = 3, 92
SURENESS = 128
MASK_TOKEN = VOCAB_SIZE - 1
# What a Markov head adds to the logit of the habitual token.
MARKOV_BIAS = 3.0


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


def key_in_layer(key: N, layer: int) -> N:
    return mix(key, layer) if layer else key


def digest_of_counts(counts: Tensor) -> Tensor:
    weights = channel_weight(torch.arange(CHANNELS, device=counts.device))
    return (counts.long() * weights).sum(-1) % PRIME


@dataclass(frozen=True)
class ToyModels:
    """Both models. A hidden state is a digest of the target's keys and one of the draft's."""

    seed: int
    dtype: torch.dtype
    habitual: bool = False
    target_layers: tuple[Reach, ...] = (Reach(),)
    draft_layers: tuple[Reach, ...] = (Reach(),)
    # How many inner hidden states the draft is fed in place of the last. Each bears its number.
    captured: int = 0
    token_map: bool = False  # the draft knows only some tokens, under numbers of its own
    long_runs: bool = False
    recurrent: bool = False  # the target has the layer of `toy_state.py` too
    index_share: bool = False  # the draft's steps attend to the keys that their root selected
    sure_draft: bool = False  # sampling from the draft then gives its likeliest token

    @property
    def fork_percent(self) -> int:
        return RARE_FORK_PERCENT if self.long_runs else FORK_PERCENT

    @property
    def draft_vocabulary(self) -> list[int]:
        tokens = range(VOCAB_SIZE)
        return [t for t in reversed(tokens) if t % 8] if self.token_map else list(tokens)

    def fed(self, state: int) -> tuple[int, int]:
        """What a draft is fed of the target's `state`: it, and the sum of the captures' numbers."""
        return state, sum(range(self.captured + 1))

    def target_key(self, token: N, position: N) -> N:
        return mix(mix(token, self.seed % PRIME), position)

    def draft_key(self, token: N, position: N, hidden: tuple[N, N]) -> N:
        return mix(mix(self.target_key(token, position), hidden[0]), hidden[1])

    def predicted_state(self, token: N, position: N, hidden: tuple[N, N]) -> N:
        """The target's state after `token`, as foreseen by the draft, which is one behind."""
        return (hidden[0] + digest(self.target_key(token, position + 1))) % PRIME

    def target_logits(self, token: N, state: N) -> Tensor:
        """[rows, vocabulary], or [vocabulary] for ints."""
        token, state = _column(token), _column(state)
        if not self.habitual:
            return self._logits(self._ranks(state), state)
        fork = (mix(state, 7) % 100 < self.fork_percent) * (1 + mix(state, 8) % 2)
        # The best logit has either sign, since a repetition penalty treats the two differently.
        lift = 5 * (mix(state, 9) % 2) - 2
        return self._logits(self._ranks(self._habit(token, fork)) - lift, state)

    def draft_logits(self, token: N, state: N, own: N) -> Tensor:
        """The ranking expected of the target, with its first token now and then moved down."""
        token, state, salt, agreement = *map(_column, (token, state, own)), AGREEMENT_PERCENT
        if self.habitual:
            state, salt = self._habit(token, 0), mix(state, salt)
            agreement = HABITUAL_AGREEMENT_PERCENT
        agreement = HIGH_AGREEMENT_PERCENT if self.long_runs else agreement
        ranks = self._ranks(state)
        demotion = (1 + mix(salt, 3) % WORST_RANK) * (mix(salt, 2) % 100 >= agreement)
        demoted = torch.where(ranks == 0, demotion, ranks - (ranks <= demotion).long())
        return self._logits(demoted, salt) * (SURENESS if self.sure_draft else 1)

    def habitual_tokens(self, steps: int) -> Tensor:
        """[steps + 1, vocabulary]: where each token leads in so many steps, if nothing forks."""
        walked = [torch.arange(VOCAB_SIZE, device="cpu")]
        following = self._ranks(self._habit(walked[0][:, None], 0)).argmin(1)
        for _ in range(steps):
            walked.append(following[walked[-1]])
        return torch.stack(walked)

    def markov_bias(self) -> Tensor:
        """[previous token, vocabulary]"""
        following = torch.nn.functional.one_hot(self.habitual_tokens(1)[1], VOCAB_SIZE)
        return (MARKOV_BIAS * following).to(self.dtype)

    def _habit(self, token: N, fork: N | int) -> N:
        return mix(token % HABITS + HABITS * fork, self.seed % PRIME)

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
