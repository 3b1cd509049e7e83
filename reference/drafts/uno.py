"""UNO: the target runs the last token as usual, and noise tokens after it through an adapter."""

import heapq
from collections.abc import Sequence

from specdiff.reference.generation import Generation
from specdiff.reference.rows import Row
from specdiff.reference.speculation import ROOT, Path, Tree

ADAPTED = (1, 0)  # What a row that goes through the adapter has for a hidden state.


class UnoDraft:
    def __init__(self, generation: Generation) -> None:
        self._generation, self._models = generation, generation.models

    def rows(self, length: int, noise: Sequence[int]) -> list[Row]:
        """The block after `length` committed tokens. Its first row gives the true next token."""
        rows = self._generation.target_rows(length + 1)[-1:]
        keys = self._generation.target_keys(length + 1)
        for position, token in enumerate(noise, length + 1):
            keys = keys.then(self._models.draft_key(token, position, ADAPTED))
            rows.append(Row(token, position, ADAPTED, keys.seen()))
        return rows

    def tree(self, rows: Sequence[Row], topk: int, size: int) -> Tree:
        """The `size` likeliest paths. Each later row gives the topk choices for its depth."""
        guesses = self._models.habitual_tokens(len(rows))[1:, rows[0].token].tolist()
        choices = []
        for guess, row in zip(guesses, rows[1:], strict=False):
            logits = self._models.draft_logits(guess, row.position, row.seen)
            odds, tokens = logits.double().softmax(0).topk(topk)
            choices.append(list(zip(odds.tolist(), tokens.tolist(), strict=True)))
        waiting: list[tuple[float, Path]] = [(-1.0, ROOT)]  # The heap has the least first.
        nodes, score = [], -1.0
        for _ in range(size):
            score, node = heapq.heappop(waiting)
            nodes.append(node)
            for odd, token in choices[len(node)] if len(node) < len(choices) else ():
                heapq.heappush(waiting, (score * odd, (*node, token)))
        return Tree(nodes, [], 1 - waiting[0][0] / score if waiting else 1.0)
