"""The geometry of a failure's picture: its tree, and its keys between page edges."""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from specdiff.cases.case import Case
from specdiff.reference.modes import SINGLE_FORWARD_MODES, Layout
from specdiff.reports.records import Mark, Result

MAX_NODES = 64
MAX_KEYS = 48


class Node(NamedTuple):
    label: str
    depth: int
    row: int
    parent: "Node | None"
    is_marked: bool  # the query that failed, or a token that was accepted


class Key(NamedTuple):
    label: str
    is_new: bool
    starts_page: bool
    slot: int | None = None
    expected: int = 0
    seen: int = 0


class Picture(NamedTuple):
    request: int
    nodes: list[Node]
    keys: list[Key]
    observed: bool  # else the keys show only the layout
    foreign: int
    of_state: bool = False  # the keys are the tokens in a recurrent state


def picture_of(result: Result) -> Picture | None:
    case, seen = result.case, result.keys
    if case.mode not in SINGLE_FORWARD_MODES or not case.requests:
        return None
    index = seen.request if seen else 0
    request = case.requests[index]
    nodes = _tree(case, index, seen.query - request.prefix if seen else None)

    def key(at: int, starts_page: bool, *observed: int) -> Key:
        return Key(_label(case, at, request.prefix), at >= request.prefix, starts_page, *observed)

    if seen is None:
        end = request.prefix + case.new_tokens(request)
        # Each draft branch has pages of its own, which only a run can show.
        laid_out = request.prefix if case.grows_branches and case.topk > 1 else end
        shown = range(max(0, end - MAX_KEYS), end)
        keys = [key(at, at <= laid_out and at % case.page_size == 0) for at in shown]
        return Picture(index, nodes, keys, False, 0)
    if result.oracle == "state":
        counts = enumerate(zip(seen.expected, seen.seen, strict=True), seen.first)
        keys = [key(at, False)._replace(expected=due, seen=got) for at, (due, got) in counts]
        keys = [k if k.is_new else k._replace(label="old") for k in keys]
        return Picture(index, nodes, keys, True, seen.foreign, of_state=True)
    pages = [slot // case.page_size for slot in seen.slots]
    starts = (page != before for before, page in itertools.pairwise([-1, *pages]))
    keys = list(map(key, itertools.count(seen.first), starts, seen.slots, seen.expected, seen.seen))
    return Picture(index, nodes, keys, True, seen.foreign)


def _label(case: Case, key: int, prefix: int) -> str:
    new = key - prefix
    if new < 0:
        return str(key)
    return f"b{new % case.topk}s{new // case.topk}" if case.grows_branches else f"n{new}"


def _tree(case: Case, index: int, query: int | None) -> list[Node]:
    request = case.requests[index]
    count = min(case.new_tokens(request), MAX_NODES)
    if case.grows_branches:
        parents = [max(node - case.topk, -1) for node in range(count)]
    elif case.layout == Layout.TREE and not case.bidirectional:
        parents = [-1, *(request.tree or range(count - 1))][:count]
    else:
        return []
    labels = [*(_label(case, node, 0) for node in range(count)), "prefix"]
    return _laid_out(parents, labels, -1, () if query is None else (query,))


def tree_of(verify: Mark) -> list[Node]:
    """A verify's tokens, of which those that it accepted are marked."""
    labels = list(map(str, verify.tokens))
    return _laid_out(verify.parents[:MAX_NODES], labels, 0, verify.accepted) if labels else []


def _laid_out(
    parents: Sequence[int], labels: Sequence[str], root: int, marked: Collection[int]
) -> list[Node]:
    nodes: list[Node] = []

    def place(node: int, parent: Node | None, row: int) -> int:
        """Draws a node on `row`, level with its first child. Returns the next free row."""
        own = Node(labels[node], parent.depth + 1 if parent else 0, row, parent, node in marked)
        nodes.append(own)
        children = [child for child, above in enumerate(parents) if above == node < child]
        for child in children:
            row = place(child, own, row)
        return row if children else row + 1

    place(root, None, 0)
    return nodes
