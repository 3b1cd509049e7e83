"""What the toy models must be given, and must see, for one request."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import torch

from specdiff.reference.speculation import ROOT, Path, Tree, accept_greedily, grow_tree
from specdiff.reference.toy_models import PRIME, ToyModels, digest


class Row(NamedTuple):
    """One token's passage through a model."""

    token: int
    position: int
    hidden: tuple[int, int]  # its input; (0, 0) in the target
    seen: int  # the digest of the keys that it attends to


@dataclass(frozen=True)
class Step:
    tree: Tree
    drafted: list[list[Row]]  # for each draft step
    verified: list[Row]  # for each node
    accepted: Path
    bonus: int


class Generation:
    """A prompt and its greedy continuation, decoded without speculation as far as it is asked."""

    def __init__(self, models: ToyModels, prompt: list[int]) -> None:
        self._models, self._tokens = models, list(prompt)
        self._target: list[Row] = []
        self._draft: list[Row] = []

    def tokens(self, length: int) -> list[int]:
        self.target_rows(length)
        return self._tokens[:length]

    def target_rows(self, length: int) -> list[Row]:
        for position in range(len(self._target), length):
            state = self._target[-1].seen if position else 0
            if position == len(self._tokens):
                self._tokens.append(self._best_after(state))
            token = self._tokens[position]
            seen = state + digest(self._models.target_key(token, position))
            self._target.append(Row(token, position, (0, 0), seen % PRIME))
        return self._target[:length]

    def draft_rows(self, length: int) -> list[Row]:
        """The draft's rows. Each has the next token and the target's hidden state as its input."""
        target = self.target_rows(length + 1)
        for position in range(len(self._draft), length):
            earlier = self._draft[-1].seen if position else 0
            hidden = (target[position].seen, 0)
            self._draft.append(self._drafted(target[position + 1].token, position, hidden, earlier))
        return self._draft[:length]

    def step(
        self, length: int, topk: int, steps: int, size: int, observed: Iterable[Row] = ()
    ) -> Step:
        """The speculative step of a request with `length` tokens in the target's cache.

        Where the draft was `observed` to attend to other keys, the tree grows from the output that
        it then gave. The step's rows still say what it should have seen.
        """
        models, root = self._models, self.draft_rows(length)[-1]
        outputs = {row[:-1]: row.seen for row in observed}

        def output_of(row: Row) -> int:
            return outputs.get(row[:-1], row.seen)

        def state_after(row: Row) -> int:
            return models.predicted_state(row.token, row.position, row.hidden)

        @cache
        def drafted(node: Path) -> Row:
            if node == ROOT:
                return root
            parent = drafted(node[:-1])
            hidden = (state_after(parent), output_of(parent))
            return self._drafted(node[-1], parent.position + 1, hidden, parent.seen)

        def probabilities(node: Path) -> list[float]:
            row = drafted(node)
            return (
                models.draft_logits(state_after(row), output_of(row)).double().softmax(0).tolist()
            )

        tree = grow_tree(probabilities, topk, steps, size)
        verified = self.verify_rows(length, tree)
        best = dict(zip(tree.nodes, verified, strict=True))
        accepted, bonus = accept_greedily(tree, lambda node: self._best_after(best[node].seen))
        rows = [[drafted(node) for node in nodes] for nodes in tree.expanded]
        return Step(tree, rows, verified, accepted, bonus)

    def verify_rows(self, length: int, tree: Tree) -> list[Row]:
        *prefix, root = self.target_rows(length + 1)
        layout = tree.tokens(length)
        assert layout.ancestry is not None
        tokens = [node[-1] if node else root.token for node in tree.nodes]
        positions = layout.positions[length:].tolist()
        keys = torch.tensor([*map(digest, map(self._models.target_key, tokens, positions))])
        seen = (prefix[-1].seen + (layout.ancestry * keys).sum(1)) % PRIME
        columns = (tokens, positions, seen.tolist())
        return [Row(t, p, (0, 0), s) for t, p, s in zip(*columns, strict=True)]

    def continued(self, earlier: Row, row: Row) -> Row:
        """The draft's `row`, had it followed `earlier`."""
        return self._drafted(row.token, row.position, row.hidden, earlier.seen)

    def _best_after(self, state: int) -> int:
        return int(self._models.target_logits(state).argmax())

    def _drafted(self, token: int, position: int, hidden: tuple[int, int], earlier: int) -> Row:
        seen = earlier + digest(self._models.draft_key(token, position, hidden))
        return Row(token, position, hidden, seen % PRIME)


def keys_of(rows: list[Row]) -> list[int]:
    """The digest of each key in a chain of rows."""
    sums = [0, *(row.seen for row in rows)]
    return [(after - before) % PRIME for before, after in pairwise(sums)]
