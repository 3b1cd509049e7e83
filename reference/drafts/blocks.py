"""DFLASH and DSPARK: one pass drafts a whole block, from keys made of the target's states."""

from collections.abc import Sequence

import torch
from torch import Tensor

from specdiff.reference.generation import Generation, Keys
from specdiff.reference.rows import NO_HIDDEN, Row
from specdiff.reference.toy_models import MASK_TOKEN, N, ToyModels

SELECTOR_CANDIDATES = 8


def context_key(models: ToyModels, hidden: tuple[N, N]) -> N:
    """The draft's key for a committed token."""
    return models.draft_key(0 * hidden[0], 0 * hidden[0], hidden)


class BlockDraft:
    """A block is the last token, its anchor, and then mask tokens.

    Each mask token gives the draft for its own position. With `from_anchor`, each row gives the
    one for the next, so the block is a row shorter.
    """

    def __init__(self, generation: Generation, drafts: int, *, from_anchor: bool = False) -> None:
        self._generation, self._models = generation, generation.models
        self._drafts, self.width = drafts, drafts + (not from_anchor)
        self._keys = Keys(self._models.draft_layers)

    def keys(self, length: int) -> Keys:
        added = self._generation.target_rows(length)[len(self._keys.digests) :]
        models = self._models
        self._keys = self._keys.then(*(context_key(models, models.fed(row.seen)) for row in added))
        return self._keys.first(length)

    def rows(self, length: int, start: int = 0) -> list[Row]:
        """The block after `length` committed tokens, of which it sees those from `start` on."""
        tokens = [self._generation.tokens(length + 1)[-1], *[MASK_TOKEN] * (self.width - 1)]
        rows = [Row(token, length + at, NO_HIDDEN, 0) for at, token in enumerate(tokens)]
        context = self.keys(length)._replace(digests=self.keys(length).digests[start:])
        keys = context.then(*(self._models.draft_key(*row[:3]) for row in rows))
        return [row._replace(seen=keys.seen(row.position - start)) for row in rows]

    def proposal(self, rows: Sequence[Row]) -> list[int]:
        return [int(logits.argmax()) for logits in self._logits(rows)]

    def markov_proposal(self, rows: Sequence[Row], candidates: int = 0) -> list[int] | None:
        """Each draft is biased by the token before it. None if two logits are tied.

        A selector takes only each row's best `candidates`, and adds in float32.
        """
        bias, tokens = self._models.markov_bias(), [rows[0].token]
        for logits in self._logits(rows):
            if candidates:
                logits = logits.float().where(logits >= logits.topk(candidates)[0][-1], -torch.inf)
            best = torch.topk(logits + bias[tokens[-1]], 2)
            if best.values[0] == best.values[1]:
                return None
            tokens.append(int(best.indices[0]))
        return tokens[1:]

    def _logits(self, rows: Sequence[Row]) -> list[Tensor]:
        guesses = self._models.habitual_tokens(self._drafts)[:-1, rows[0].token].tolist()
        drafting = zip(guesses, rows[self.width - self._drafts :], strict=True)
        return [self._models.draft_logits(guess, row.position, row.seen) for guess, row in drafting]
