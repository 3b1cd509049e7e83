"""The draft trees of single verify passes: those that EAGLE can grow, and NGRAM's."""

from collections import Counter

from specdiff.cases.algorithms.ngram import NGRAM
from specdiff.cases.case import Case, Rules
from specdiff.cases.choices import Chooser, DeadEnd


def draw_tree(case: Case, chooser: Chooser) -> tuple[int, ...]:
    """A tree that EAGLE can grow: level by level, up to topk children for up to topk nodes."""
    if not 2 <= case.draft_tokens <= 256:
        raise DeadEnd
    if case.algorithm == NGRAM.name:
        return _ngram_tree(case, chooser)
    parents: list[int] = []
    level = [0]
    for depth in range(1, case.steps + 1):
        left = case.draft_tokens - 1 - len(parents)
        expanded = chooser.shuffled(level)[: case.topk]
        widest = min(left, len(expanded) * case.topk)
        fits = (n for n in range(1, widest) if n + _room(n, case.steps - depth, case.topk) >= left)
        narrowest = next(fits, widest)
        width = narrowest if chooser.chance(30) else chooser.integer(narrowest, widest)
        chosen = sorted(chooser.shuffled(expanded * case.topk)[:width], key=expanded.index)
        level = list(range(len(parents) + 1, len(parents) + 1 + width))
        parents += chosen
    return tuple(parents)


def _ngram_tree(case: Case, chooser: Chooser) -> tuple[int, ...]:
    """Merged matches of any shape, breadth first, and then the padding, which hangs on the root."""
    nodes = case.draft_tokens - 1
    found = nodes if chooser.chance(60) else chooser.integer(0, nodes)
    parents = [0]
    for node in range(1, found):
        parents.append(chooser.integer(parents[-1], node))
    return (*parents, *[0] * (nodes - len(parents)))


def _room(width: int, levels: int, topk: int) -> int:
    """The most nodes that `levels` more levels can hold below a level of `width` nodes."""
    return min(width, topk) * topk + (levels - 1) * topk * topk if levels else 0


def tree_rules(case: Case, tree: tuple[int, ...]) -> Rules:
    yield len(tree) == case.draft_tokens - 1, "a tree lists draft_tokens - 1 parents"
    depths = [0]
    for parent in tree:
        yield 0 <= parent < len(depths), "a node's parent comes before it"
        depths.append(depths[parent] + 1)
    if case.algorithm == NGRAM.name:
        return
    yield depths == sorted(depths), "a tree's nodes are ordered by depth"
    yield depths[-1] <= case.steps, "a tree is at most `steps` deep"
    yield max(Counter(tree).values()) <= case.topk, "a node has at most topk children"
    branching = Counter(depths[parent] for parent in set(tree))
    yield max(branching.values()) <= case.topk, "at most topk nodes of one depth have children"
