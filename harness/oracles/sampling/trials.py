"""A sampling case's trials: trees, distributions and coins."""

import itertools
from dataclasses import dataclass
from functools import lru_cache

from specdiff.cases.case import Case, Request
from specdiff.cases.choices import Chooser, SeededChooser
from specdiff.reference.speculation import ROOT, Path, Tree, draw

VOCAB_SIZE = 16
# As torch.rand, which draws multiples of this.
COIN_STEP = 2.0**-24
_BOUNDARIES = (0.0, 0.0, 1 - COIN_STEP, *(eighths / 8 for eighths in range(1, 8)))


@dataclass(frozen=True)
class Trial:
    tree: Tree
    coins: list[float]
    last_coin: float
    fair: bool  # else its coins lie on the edges of tokens' shares


class Trials:
    def __init__(self, case: Case, repeats: int) -> None:
        self.case = case
        chooser = SeededChooser(case.seed)
        self.trials = [
            self._trial(request, chooser, fair=bool(repeat % 2))
            for request, repeat in itertools.product(case.requests, range(repeats))
        ]

    def target(self, node: Path) -> list[float]:
        return _distribution(self.case.seed, "target", node)

    def draft(self, node: Path) -> list[float]:
        # Half of the time it agrees, or long chains would never be accepted.
        agrees = SeededChooser(self.case.seed, node).chance(50)
        return _distribution(self.case.seed, "target" if agrees else "draft", node)

    def _trial(self, request: Request, chooser: Chooser, *, fair: bool) -> Trial:
        def uniform() -> float:
            return chooser.integer(0, (1 << 24) - 1) * COIN_STEP

        nodes = [ROOT]
        for parent in (nodes[at] for at in request.tree or range(self.case.steps)):
            if self.case.rejection:
                token = draw(self.draft(parent), uniform())
            else:
                likely = [t for t, p in enumerate(self.target(parent)) if p and chooser.chance(60)]
                tokens = chooser.shuffled(likely) + chooser.shuffled(range(VOCAB_SIZE))
                token = next(t for t in tokens if (*parent, t) not in nodes)
            nodes.append((*parent, token))
        *coins, last = (
            uniform() if fair else chooser.pick(_BOUNDARIES) for _ in range(len(nodes) + 1)
        )
        return Trial(Tree(nodes, []), coins, last, fair)


@lru_cache(maxsize=4096)
def _distribution(*seed: object) -> list[float]:
    """A distribution that is uniform over 2, 4 or 8 tokens, so softmax and sums are exact."""
    chooser = SeededChooser(*seed)
    tokens = chooser.shuffled(range(VOCAB_SIZE))[: chooser.pick((2, 4, 8))]
    return [(token in tokens) / len(tokens) for token in range(VOCAB_SIZE)]
