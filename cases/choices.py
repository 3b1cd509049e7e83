"""Random choices for the generator: from a seed, or from Hypothesis."""

import random
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


class DeadEnd(Exception):
    """The choices so far leave nothing that the conditions allow."""

    def __init__(self, rule: str | None = None) -> None:
        super().__init__(rule)
        self.rule = rule  # the rule of reachability that stood in the way, if one did


class Chooser:
    def integer(self, low: int, high: int) -> int:
        """A number from `low` to `high`, both included."""
        raise NotImplementedError

    def pick(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def chance(self, percent: int) -> bool:
        return self.integer(1, 100) > 100 - percent

    def shuffled(self, items: Sequence[T]) -> list[T]:
        result = list(items)
        for index in range(len(result) - 1):
            other = self.integer(index, len(result) - 1)
            result[index], result[other] = result[other], result[index]
        return result


class SeededChooser(Chooser):
    """Chooses from a seed. Uses only `random()`, which Python keeps stable across versions."""

    def __init__(self, *seed: object) -> None:
        self._random = random.Random("/".join(map(str, seed))).random

    def integer(self, low: int, high: int) -> int:
        return low + int(self._random() * (high - low + 1))
