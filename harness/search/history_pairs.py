"""Draws few histories that between them have each pair of features."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.cases.choices import SeededChooser
from specdiff.cases.coverage import Pair, features_of_history, pairs_in
from specdiff.cases.where import Where
from specdiff.harness.search.spoiled import is_spoiled

# Called with conditions, a label that seeds the draws, and the number of attempts.
Draws = Callable[[Where, str, int], Iterator[Case]]

EXAMPLES, ATTEMPTS_FOR_EXAMPLES = 3, 60  # for each feature with each algorithm
ATTEMPTS_FOR_A_PAIR, ATTEMPTS_TO_ADD = 30, 4
# More features in one history would leave fewer histories, but few that meet no known bug.
MOST_ADDED = 8
_ALGORITHMS = [f"algorithm={name}" for name in ALGORITHMS]


class HistoryPairs:
    """Starts each history from a pair that is missing, and adds the features that gain most."""

    def __init__(self, features: Sequence[str], draws: Draws, seed: int, backend: str) -> None:
        self._features, self._draws, self._chooser = features, draws, SeededChooser(seed, "pairs")
        self._is_spoiled = partial(is_spoiled, backend=backend)
        # By algorithm and feature: what the histories that have both also have.
        self._needs: dict[str, dict[str, set[str]]] = {}

    def covering(self, covered: set[Pair], *, rare: bool = True) -> Iterator[Case]:
        """Histories for the pairs that are not in `covered`. `rare` ones are slow to find."""
        self._needs = {algorithm: self._features_with(algorithm) for algorithm in _ALGORITHMS}
        wanted = (itertools.combinations(sorted(own), 2) for own in self._needs.values())
        missing = set(itertools.chain(*wanted)) - covered
        left = set(missing)
        for pair in self._chooser.shuffled(sorted(missing)):
            if pair in missing and (case := self._with_pair(pair, ATTEMPTS_FOR_A_PAIR)):
                case = self._enriched(case, set(pair), missing)
                missing -= pairs_in(case)
                left -= pairs_in(case)
                yield case
            missing.discard(pair)
        for pair in sorted(left) if rare else ():  # Most are impossible, but some are only rare.
            if pair in left and (case := self._with_pair(pair, 3 * ATTEMPTS_FOR_A_PAIR)):
                left -= pairs_in(case)
                yield case

    def _features_with(self, algorithm: str) -> dict[str, set[str]]:
        if not self._draw({algorithm}, ATTEMPTS_FOR_EXAMPLES):
            return {}
        needs = {algorithm: {algorithm}}
        for feature in (name for name in self._features if name not in _ALGORITHMS):
            where = Where.parse(f"{algorithm},{feature}")
            draws = self._draws(where, str(where), ATTEMPTS_FOR_EXAMPLES)
            if examples := list(itertools.islice(draws, EXAMPLES)):
                needs[feature] = set.intersection(*map(features_of_history, examples))
        return needs

    def _with_pair(self, pair: Pair, attempts: int) -> Case | None:
        fitting = [own for own in self._needs.values() if own.keys() >= {*pair}]
        for own in self._chooser.shuffled(fitting)[:2]:
            # What the examples share may be chance, so the pair is also tried without it.
            likely = own[pair[0]] | own[pair[1]]
            for features in (likely, {*pair, *likely.intersection(_ALGORITHMS)}):
                if case := self._draw(features, attempts):
                    return case
        return None

    def _enriched(self, case: Case, kept: set[str], missing: set[Pair]) -> Case:
        algorithm = f"algorithm={case.algorithm}"
        kept, untried = {*kept, algorithm}, set(self._needs[algorithm]) - kept
        for _ in range(MOST_ADDED):
            gains = {
                feature: sum((min(feature, k), max(feature, k)) in missing for k in kept)
                for feature in sorted(untried - kept)
            }
            if not any(gains.values()):
                break
            untried.remove(best := max(gains, key=gains.__getitem__))
            features = {*kept, best}
            has_it = best in features_of_history(case)
            richer = case if has_it else self._draw(features, ATTEMPTS_TO_ADD)
            # A known bug would hide all the other pairs, so those that meet one go together.
            if richer and (self._is_spoiled(case) or not self._is_spoiled(richer)):
                case, kept = richer, features
        return case

    def _draw(self, features: set[str], attempts: int) -> Case | None:
        text = ",".join(sorted(features))
        return next(self._draws(Where.parse(text), text, attempts), None)
