"""The toy grammar as one of SGLang's grammar backends. Its masks have XGrammar's layout."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from sglang.kernels.ops.grammar.bitmask_ops import apply_token_bitmask_inplace_triton
from sglang.srt.constrained import base_grammar_backend as base
from torch import Tensor

from specdiff.reference.choosing import allowed_after

# A token that the grammar does not allow is an error of the code that accepted it.
ACTS_FOR_CODE_UNDER_TEST = True
_BITS = 32


class ToyGrammar(base.BaseGrammarObject):  # type: ignore[misc]
    def __init__(self, allowed: Callable[[list[int]], Tensor]) -> None:
        super().__init__()
        self._allowed, self._output = allowed, list[int]()

    def accept_token(self, token: int) -> None:
        if not self._allowed(self._output)[int(token)]:
            raise ValueError(f"the grammar does not allow {int(token)} after {self._output}")
        self._output.append(int(token))
        self.current_token = (
            token  # As in XGrammar's. A decode server tells a resumed request by it.
        )

    def rollback(self, k: int) -> None:
        del self._output[len(self._output) - k :]

    def copy(self) -> "ToyGrammar":
        return ToyGrammar(self._allowed)

    def allocate_vocab_mask(self, vocab_size: int, batch_size: int, device: object) -> Tensor:
        return torch.full((batch_size, -(-vocab_size // _BITS)), -1, dtype=torch.int32)

    def fill_vocab_mask(self, vocab_mask: Tensor, idx: int) -> None:
        allowed = self._allowed(self._output).view(-1, _BITS)
        vocab_mask[idx] = (allowed.long() << torch.arange(_BITS)).sum(1).int()

    @staticmethod
    def move_vocab_mask(vocab_mask: Tensor, device: str) -> Tensor:
        return vocab_mask.to(device)

    @staticmethod
    def apply_vocab_mask(logits: Tensor, vocab_mask: Tensor) -> None:
        apply_token_bitmask_inplace_triton(logits, vocab_mask)


class ToyGrammars(base.BaseGrammarBackend):  # type: ignore[misc]
    """A request's `regex` is its grammar's seed."""

    def __init__(self, *server: object, **settings: object) -> None:
        super().__init__()

    def get_cached_or_future_value(self, key: tuple[str, str], *_: Any) -> tuple[ToyGrammar, bool]:
        """Always ready, since a thread that compiled it would make the ticks depend on timing."""
        return ToyGrammar(self._language(key[1])), True

    def _language(self, regex: str) -> Callable[[list[int]], Tensor]:
        return partial(allowed_after, int(regex))
