"""NGRAM: drafts are what followed the text's last tokens, where those have occurred before."""

from collections import defaultdict
from collections.abc import Sequence

from specdiff.reference.speculation import Path


class Ngrams:
    """All runs of up to `longest` tokens in some texts."""

    def __init__(self, longest: int) -> None:
        self._longest = longest
        self._following: dict[Path, set[int]] = defaultdict(set)

    def add(self, text: Sequence[int]) -> None:
        for at in range(1, len(text)):
            for start in range(max(0, at + 1 - self._longest), at):
                self._following[tuple(text[start:at])].add(text[at])

    def continues(self, text: Sequence[int], path: Path, matched: int = 1) -> bool:
        """Whether the path has followed the text's last `matched` tokens."""
        context = (*text[len(text) - matched :], *path[:-1])
        return path[-1] in self._following.get(context, ())

    def longest_match(self, text: Sequence[int]) -> int:
        """How many of the text's last tokens have occurred with something after them."""
        lengths = range(1, min(len(text), self._longest - 1) + 1)
        return max((n for n in lengths if tuple(text[-n:]) in self._following), default=0)
