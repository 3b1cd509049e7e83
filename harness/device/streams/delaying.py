"""Gives a second run the values that it would see if the first access of a race came late."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from specdiff.harness.device.streams.races import Checker, Race, Step

POISON = 0xFF  # As an integer it is -1, and as a float NaN.


class Delay:
    def __init__(self, race: Race, checker: Checker) -> None:
        self.has_swapped = False
        self._race, self._checker = race, checker
        self._kept: NDArray[np.uint8] | int = POISON
        self._afterwards: Callable[[], None] | None = None

    def before_step(self, step: Step | None) -> None:
        afterwards, self._afterwards = self._afterwards, None
        if afterwards:
            afterwards()
        race = self._race
        first, second = step == race.first.step, step == race.second.step
        if first and not race.first.writes:
            self._for_one_step(POISON if race.values is None else race.values)
        elif first and race.second.writes:
            self._afterwards = self._keep
        elif first:
            self._keep()
        elif second and race.first.writes and race.second.writes:
            self._afterwards = lambda: self._put(self._kept)
        elif second and race.first.writes:
            self._for_one_step(self._kept)

    def _contents(self) -> NDArray[np.uint8] | None:
        memory = self._checker.memories.get(self._race.made)
        return memory.contents() if memory and memory.storage() else None

    def _keep(self) -> None:
        if (contents := self._contents()) is not None:
            self._kept = contents[self._race.offsets]

    def _put(self, values: NDArray[np.uint8] | int) -> None:
        if (contents := self._contents()) is not None:
            contents[self._race.offsets], self.has_swapped = values, True

    def _for_one_step(self, values: NDArray[np.uint8] | int) -> None:
        self._keep()
        self._put(values)
        self._afterwards = lambda: self._put(self._kept)
