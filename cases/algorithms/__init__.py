"""The speculative algorithms, by the name that `Case.algorithm` holds."""

from specdiff.cases.algorithms.eagle import EAGLE

ALGORITHMS = {algorithm.name: algorithm for algorithm in (EAGLE,)}
