"""What the toy target must be given, and must see, for one request."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from torch import Tensor

from specdiff.reference.choosing import PLAIN, Choosing
from specdiff.reference.masks import Reach
from specdiff.reference.rows import NO_HIDDEN, Row
from specdiff.reference.speculation import ROOT, Path, Tree, accept_greedily
from specdiff.reference.toy_index import Selection
from specdiff.reference.toy_models import PRIME, ToyModels, digest, key_in_layer
from specdiff.reference.toy_state import DELAYS, Delay


class Keys(NamedTuple):
    """The keys of a chain of tokens in one model: for each position, a digest for each layer."""

    layers: tuple[Reach | Delay, ...]
    digests: tuple[tuple[int, ...], ...] = ()

    def then(self, *keys: int) -> "Keys":
        added = (_digests(key, self.layers) for key in keys)
        return Keys(self.layers, (*self.digests, *added))

    def first(self, length: int) -> "Keys":
        return Keys(self.layers, self.digests[:length])

    def seen(self, position: int | None = None) -> int:
        """The digest of what a position attends to; by default the last."""
        length, total = len(self.digests), 0
        position = length - 1 if position is None else position
        for layer, reach in enumerate(self.layers):
            start, stop = reach.span(position, length)
            own = [digests[layer] for digests in self.digests[start:stop]]
            total += sum(reach.among(own, position) if isinstance(reach, Selection) else own)
        return total % PRIME


@lru_cache(maxsize=4096)
def _digests(key: int, layers: tuple[Reach | Delay, ...]) -> tuple[int, ...]:
    return tuple(
        layer.digest(key) if isinstance(layer, Delay) else digest(key_in_layer(key, index))
        for index, layer in enumerate(layers)
    )


class Generation:
    """A prompt and its greedy continuation, decoded without speculation as far as it is asked."""

    def __init__(self, models: ToyModels, prompt: list[int], choosing: Choosing = PLAIN) -> None:
        self.models, self.choosing = models, choosing
        self._tokens, self._prompt_len = list(prompt), len(prompt)
        self._rows: list[Row] = []
        self._keys = Keys(models.target_layers + DELAYS * models.recurrent)

    def end_minimum_at(self, outputs: int) -> None:
        """Allows the stop token after this many outputs, if `min_tokens` is more."""
        if outputs < self.choosing.min_tokens:
            self.choosing = replace(self.choosing, min_tokens=outputs)
            kept = self._prompt_len + outputs
            del self._tokens[kept:], self._rows[kept:]
            self._keys = self._keys.first(kept)

    def tokens(self, length: int) -> list[int]:
        self.target_rows(length)
        return self._tokens[:length]

    def target_rows(self, length: int) -> list[Row]:
        for position in range(len(self._rows), length):
            if position == len(self._tokens):
                self._tokens.append(int(self.logits_for(position).argmax()))
            token = self._tokens[position]
            self._keys = self._keys.then(self.models.target_key(token, position))
            self._rows.append(Row(token, position, NO_HIDDEN, self._keys.seen()))
        return self._rows[:length]

    def target_keys(self, length: int) -> Keys:
        self.target_rows(length)
        return self._keys.first(length)

    def logits_for(self, position: int) -> Tensor:
        """The logits from which the output token at `position` is chosen."""
        last = self.target_rows(position)[-1]
        logits = self.models.target_logits(last.token, last.seen)
        return self.choosing.adjusted(logits, self._tokens[self._prompt_len : position])

    def verify_rows(self, length: int, nodes: Sequence[Path]) -> list[Row]:
        """The rows of a verify of these nodes, on `length` cached tokens."""
        root, cached, rows = self.tokens(length + 1)[-1], self.target_keys(length), []
        for node in nodes:
            path = (root, *node)
            keys = map(self.models.target_key, path, range(length, length + len(path)))
            rows.append(Row(path[-1], length + len(node), NO_HIDDEN, cached.then(*keys).seen()))
        return rows

    def nodes_of(self, length: int, rows: Sequence[Row], parents: Sequence[int] = ()) -> list[Path]:
        """Reads a verify's tree from what each row saw. One that fits no parent goes by depth.

        In a short window a row may fit several. Then `parents` decides, by the index of a row.
        """
        nodes = [ROOT]
        for at, row in enumerate(rows[1:]):
            offered = [nodes[parent] for parent in parents[at : at + 1]]
            above = [node for node in offered + nodes if len(node) == row.position - length - 1]
            paths = [(*node, row.token) for node in above or [ROOT]]
            right = self.verify_rows(length, paths)
            nodes.append(paths[right.index(row) if row in right else 0])
        return nodes

    def accepted(self, length: int, tree: Tree) -> list[int]:
        """What a verify must give: the drafts that the text goes on with, and one token more."""
        path, bonus = accept_greedily(tree, lambda node: self.tokens(length + len(node) + 2)[-1])
        return [*path, bonus]
