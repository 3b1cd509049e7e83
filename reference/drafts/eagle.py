"""Drafts that grow a tree level by level: EAGLE, and those that differ only in their inputs."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from specdiff.reference.generation import Generation, Keys
from specdiff.reference.rows import NO_HIDDEN, Row
from specdiff.reference.speculation import ROOT, Path, Tree, grow_tree
from specdiff.reference.toy_models import VOCAB_SIZE


class Step(NamedTuple):
    tree: Tree
    drafted: list[list[Row]]  # for each draft step


class EagleDraft:
    """At each position it is given the next token, and the target's hidden state."""

    def __init__(self, generation: Generation) -> None:
        self._generation, self._models = generation, generation.models
        self._rows: list[Row] = []
        self._keys = Keys(self._models.draft_layers)

    def rows(self, length: int) -> list[Row]:
        target = self._generation.target_rows(length + 1)
        for position in range(len(self._rows), length):
            hidden = self._given(self._models.fed(target[position].seen))
            row = Row(target[position + 1].token, position, hidden, 0)
            self._keys = self._keys.then(self._key(row))
            self._rows.append(row._replace(seen=self._keys.seen()))
        return self._rows[:length]

    def keys(self, length: int) -> Keys:
        self.rows(length)
        return self._keys.first(length)

    def root(self, length: int) -> Row:
        """The row whose logits give the tree's first level."""
        return self.rows(length)[-1]

    def step(self, length: int, topk: int, steps: int, size: int) -> Step:
        """The speculative step of a request with `length` tokens in the target's cache."""
        models = self._models

        def output_of(row: Row) -> tuple[int, int]:
            return models.predicted_state(row.token, row.position, row.hidden), row.seen

        @cache
        def drafted(node: Path) -> Row:
            if node == ROOT:
                return self.root(length)
            ancestors = [drafted(node[:depth]) for depth in range(len(node))]
            hidden = self._given(output_of(ancestors[-1]))
            row = Row(node[-1], self._position_after(ancestors[-1]), hidden, 0)
            return row._replace(seen=self.seen_after(length, [*ancestors[1:], row]))

        def probabilities(node: Path) -> list[float]:
            row, known = drafted(node), models.draft_vocabulary
            logits = models.draft_logits(row.token, *output_of(row))[known]
            odds = dict(zip(known, logits.double().softmax(0).tolist(), strict=True))
            return [odds.get(token, 0.0) for token in range(VOCAB_SIZE)]

        tree = grow_tree(probabilities, topk, steps, size)
        return Step(tree, [[drafted(node) for node in nodes] for nodes in tree.expanded])

    def seen_after(self, length: int, branch: Sequence[Row]) -> int:
        """What the last row of a branch sees, which grows from `length` cached tokens."""
        if self._models.index_share:
            return self.root(length).seen
        return self.keys(length).then(*map(self._key, branch)).seen()

    def _given(self, hidden: tuple[int, int]) -> tuple[int, int]:
        return hidden

    def _position_after(self, parent: Row) -> int:
        return parent.position + 1

    def _key(self, row: Row) -> int:
        return self._models.draft_key(row.token, row.position, row.hidden)


class StandaloneDraft(EagleDraft):
    """A model of its own, which is given tokens alone."""

    def _given(self, hidden: tuple[int, int]) -> tuple[int, int]:
        return NO_HIDDEN


class FrozenDraft(EagleDraft):
    """It has no keys. Each of its rows sees what the last cached token saw in the target."""

    def root(self, length: int) -> Row:
        *_, last, following = self._generation.target_rows(length + 1)
        return Row(following.token, last.position, self._models.fed(last.seen), last.seen)

    def seen_after(self, length: int, branch: Sequence[Row]) -> int:
        return self.root(length).seen

    def _position_after(self, parent: Row) -> int:
        return parent.position
