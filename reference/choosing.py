"""How a request's own settings change the logits from which its next token is chosen."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor

from specdiff.reference.toy_models import VOCAB_SIZE, mix

ALLOWED_PERCENT = 75


@dataclass(frozen=True)
class Choosing:
    """Penalties count only the output, never the prompt. The defaults change nothing."""

    frequency: float = 0.0
    presence: float = 0.0
    repetition: float = 1.0
    bias: tuple[tuple[int, float], ...] = ()
    # `stop_token` cannot be among the first `min_tokens` outputs.
    min_tokens: int = 0
    stop_token: int = 0
    grammar: int | None = None  # the toy grammar's seed
    first_parity: int | None = None  # for the grammar of real models

    def adjusted(self, logits: Tensor, output: Sequence[int]) -> Tensor:
        if self == PLAIN:
            return logits
        counts = torch.bincount(torch.tensor(output, dtype=torch.int64), minlength=len(logits))
        logits = logits.double() - self.frequency * counts - self.presence * (counts > 0)
        lowered = torch.where(logits < 0, logits * self.repetition, logits / self.repetition)
        logits = torch.where(counts > 0, lowered, logits)
        if len(output) < self.min_tokens:
            logits[self.stop_token] = -torch.inf
        if self.grammar is not None:
            logits[~allowed_after(self.grammar, output)] = -torch.inf
        if self.first_parity is not None:
            logits[~alternating(self.first_parity, output, len(logits))] = -torch.inf
        for token, bias in self.bias:
            logits[token] += bias
        return logits


PLAIN = Choosing()


def allowed_after(grammar: int, output: Sequence[int]) -> Tensor:
    """The toy grammar. Which tokens it allows depends on the whole output so far."""
    state = reduce(mix, output, grammar)
    return mix(torch.arange(VOCAB_SIZE, device="cpu"), state) % 100 < ALLOWED_PERCENT


def alternating(first_parity: int, output: Sequence[int], vocab_size: int) -> Tensor:
    """A grammar that a regex can state: odd and even tokens take turns, and 5 divides none."""
    tokens = torch.arange(vocab_size, device="cpu")
    return (tokens % 2 == (first_parity + len(output)) % 2) & (tokens % 5 > 0)
