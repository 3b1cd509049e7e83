"""Gives a second run the values that it would see if a stream came late."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from specdiff.harness.device.streams.races import Checker, Race, Step

POISON = 0xFF  # As an integer it is -1, and as a float NaN.


class Delay:
    """Swaps the two accesses of each of these races."""

    def __init__(self, races: Iterable[Race], checker: Checker) -> None:
        self._swaps: dict[Step | None, list[_Swap]] = {}
        self._running: list[_Swap] = []
        for race in races:
            swap = _Swap(race, checker)
            for access in (race.first, race.second):
                self._swaps.setdefault(access.step, []).append(swap)

    @property
    def has_swapped(self) -> bool:
        return any(swap.is_made for swaps in self._swaps.values() for swap in swaps)

    def before_step(self, step: Step | None) -> None:
        for swap in reversed(self._running):
            swap.after()
        self._running = self._swaps.get(step, [])
        for swap in self._running:
            swap.before(step)


class _Swap:
    def __init__(self, race: Race, checker: Checker) -> None:
        self.is_made = False
        self._race, self._checker = race, checker
        self._kept: NDArray[np.uint8] | int = POISON
        self._afterwards: Callable[[], None] | None = None

    def after(self) -> None:
        afterwards, self._afterwards = self._afterwards, None
        if afterwards:
            afterwards()

    def before(self, step: Step | None) -> None:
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
        return memory.contents() if memory and memory.span else None

    def _keep(self) -> None:
        if (contents := self._contents()) is not None:
            self._kept = contents[self._race.offsets]

    def _put(self, values: NDArray[np.uint8] | int) -> None:
        if (contents := self._contents()) is not None:
            contents[self._race.offsets], self.is_made = values, True

    def _for_one_step(self, values: NDArray[np.uint8] | int) -> None:
        self._keep()
        self._put(values)
        self._afterwards = lambda: self._put(self._kept)
