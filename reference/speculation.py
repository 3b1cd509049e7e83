"""One speculative step: growing a draft tree, and accepting a path through it.

A node is named by its path: the tokens from the root, which is the last sampled token, down to it.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Path = tuple[int, ...]
ROOT: Path = ()
Distribution = Sequence[float]


@dataclass(frozen=True)
class Tree:
    """A draft tree. `margin` is the smallest relative gap between scores that decided its shape."""

    nodes: list[Path]  # the root first, and parents before their children
    expanded: list[list[Path]]  # the nodes that pass through the draft model at each step
    margin: float = 1.0

    @staticmethod
    def chain(drafts: Sequence[int]) -> "Tree":
        return Tree([tuple(drafts[:depth]) for depth in range(len(drafts) + 1)], [])

    def children(self, parent: Path) -> list[Path]:
        return [node for node in self.nodes[1:] if node[:-1] == parent]


def grow_tree(draft: Callable[[Path], Distribution], topk: int, steps: int, size: int) -> Tree:
    """Grows a tree: each step expands the topk likeliest nodes; the likeliest `size` are kept."""
    scores, margins = {ROOT: 1.0}, [1.0]

    def best(candidates: dict[Path, float], count: int) -> list[Path]:
        ranked = sorted(candidates, key=lambda node: -candidates[node])
        if len(ranked) > count:
            margins.append(1 - candidates[ranked[count]] / candidates[ranked[count - 1]])
        return ranked[:count]

    frontier, expanded = [ROOT], []
    for step in range(steps):
        level: dict[Path, float] = {}
        for parent in frontier:
            children = {(*parent, t): scores[parent] * p for t, p in enumerate(draft(parent))}
            level |= {child: children[child] for child in best(children, topk)}
        scores |= level
        if step < steps - 1:
            frontier = best(level, topk)
            expanded.append(frontier)
    kept = set(best(scores, size))
    return Tree([node for node in scores if node in kept], expanded, min(margins))


def accept_greedily(tree: Tree, target: Callable[[Path], int]) -> tuple[Path, int]:
    """The accepted node, and the bonus token that follows it."""
    node = ROOT
    while (child := (*node, target(node))) in tree.nodes:
        node = child
    return node, child[-1]


def accept_by_target(
    tree: Tree, target: Callable[[Path], Distribution], coins: Sequence[float], last_coin: float
) -> tuple[Path, int]:
    """Accepts a path by the target's odds alone. `coins` has one in [0, 1) for each node.

    A node's children take consecutive shares of its coin's range, each as wide as its probability.
    If the coin falls outside them all, the bonus is drawn from the other tokens.
    """
    node = ROOT
    while True:
        weights, children = list(target(node)), tree.children(node)
        ends = itertools.accumulate(weights[child[-1]] for child in children)
        coin = coins[tree.nodes.index(node)]
        chosen = next((c for c, end in zip(children, ends, strict=True) if coin < end), None)
        if chosen is None:
            for child in children:
                weights[child[-1]] = 0.0
            return node, draw(weights, last_coin)
        node = chosen


def accept_by_rejection(
    chain: Path,
    target: Callable[[Path], Distribution],
    draft: Callable[[Path], Distribution],
    coins: Sequence[float],
    last_coin: float,
) -> tuple[Path, int]:
    """Rejection sampling of a chain that was itself sampled from `draft`."""
    for depth, token in enumerate(chain):
        wanted, proposed = target(chain[:depth]), draft(chain[:depth])
        if not coins[depth] * proposed[token] < wanted[token]:
            shortfall = [max(p - q, 0.0) for p, q in zip(wanted, proposed, strict=True)]
            return chain[:depth], draw(shortfall, last_coin)
    return chain, draw(target(chain), last_coin)


def draw(weights: Distribution, coin: float) -> int:
    """Draws a token by a coin in [0, 1). It is never one of weight 0."""
    ends = list(itertools.accumulate(weights))
    return next(token for token, end in enumerate(ends) if coin * ends[-1] < end)
