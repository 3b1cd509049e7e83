"""The reference for a speculative step, against brute force and against plain decoding."""

import itertools
import math
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from specdiff.reference.drafts.eagle import EagleDraft
from specdiff.reference.generation import Generation
from specdiff.reference.masks import Reach
from specdiff.reference.ownership import misowned
from specdiff.reference.speculation import (
    ROOT,
    Tree,
    accept_by_rejection,
    accept_by_target,
    draw,
    grow_tree,
)
from specdiff.reference.toy_models import ToyModels

COINS = [(i + 0.5) / 40 for i in range(40)]
TARGET = [0.5, 0.3, 0.2, 0.0]


def random_model(seed, vocabulary=4):
    def distribution(path):
        generator = torch.Generator().manual_seed(hash((seed, *path)) % 2**31)
        return torch.rand(vocabulary, generator=generator, dtype=torch.float64).softmax(0).tolist()

    return distribution


@given(seed=st.integers(0, 999), size=st.integers(1, 21))
def test_a_tree_as_wide_as_the_vocabulary_keeps_the_likeliest_paths(seed, size):
    draft = random_model(seed)
    paths = [path for depth in range(3) for path in itertools.product(range(4), repeat=depth)]
    paths.sort(key=lambda path: -math.prod(draft(path[:i])[t] for i, t in enumerate(path)))
    tree = grow_tree(draft, topk=4, steps=2, size=size)
    assert set(tree.nodes) == set(paths[:size])


@given(seed=st.integers(0, 999), topk=st.integers(1, 3), steps=st.integers(1, 4))
def test_a_step_accepts_what_plain_decoding_gives(seed, topk, steps):
    generation = Generation(ToyModels(seed, torch.float16), [3, 1, 4])
    tree = EagleDraft(generation).step(3, topk, steps, steps + 1).tree
    emitted = generation.accepted(3, tree)
    assert emitted == generation.tokens(4 + len(emitted))[4:]
    path = [tuple(emitted[:depth]) for depth in range(len(emitted))]
    assert set(path) <= set(tree.nodes)
    assert tuple(emitted) not in tree.nodes
    assert generation.verify_rows(3, path) == generation.target_rows(3 + len(emitted))[3:]


def test_the_toy_draft_is_accepted_at_every_length_and_on_later_branches():
    generation = Generation(ToyModels(0, torch.float16), [1])
    trees = {length: EagleDraft(generation).step(length, 2, 3, 8).tree for length in range(1, 60)}
    accepted = {length: generation.accepted(length, tree)[:-1] for length, tree in trees.items()}
    assert set(map(len, accepted.values())) == {0, 1, 2, 3}
    assert any(path and (path[0],) != trees[at].nodes[1] for at, path in accepted.items())


def test_a_tree_is_read_as_offered_where_a_window_hides_its_parents():
    models = ToyModels(0, torch.float16, target_layers=(Reach(window=1),))
    generation, nodes = Generation(models, [3, 1, 4]), [(), (5,), (6,), (5, 7), (6, 7), (6, 7, 8)]
    rows = generation.verify_rows(3, nodes)
    assert generation.nodes_of(3, rows) != nodes
    assert generation.nodes_of(3, rows, [0, 0, 1, 2, 4]) == nodes
    assert generation.nodes_of(3, rows, [0, 0, 2, 1, 4]) == nodes  # What a row saw comes first.


def test_sampling_a_tree_keeps_the_targets_distribution():
    tree = Tree([ROOT, (1,), (3,)], [])
    first = Counter()
    for coin, last in itertools.product(COINS, [(i + 0.5) / 70 for i in range(70)]):
        node, bonus = accept_by_target(tree, lambda _: TARGET, [coin] * 3, last)
        first[(*node, bonus)[0]] += 1 / (40 * 70)
    assert [first[token] for token in range(4)] == pytest.approx(TARGET)


def test_rejection_sampling_keeps_the_targets_distribution():
    draft, first = [0.25] * 4, Counter()
    for token, coin, last in itertools.product(range(4), COINS, [(i + 0.5) / 6 for i in range(6)]):
        node, bonus = accept_by_rejection((token,), lambda _: TARGET, lambda _: draft, [coin], last)
        first[(*node, bonus)[0]] += draft[token] / (40 * 6)
    assert [first[token] for token in range(4)] == pytest.approx(TARGET)


@pytest.mark.parametrize("coin", [0.0, 0.5, math.nextafter(1, 0)])
def test_no_coin_draws_an_impossible_token(coin):
    assert draw([0.0, 0.5, 0.0, 0.5, 0.0], coin) in (1, 3)


@pytest.mark.parametrize(
    ("claims", "verdict"),
    [
        ({"free": [1, 2], "a": [3]}, None),
        ({"free": [1], "a": [3]}, (2, [])),
        ({"free": [1, 3], "a": [3]}, (3, ["free", "a"])),
        ({"free": [1, 2, 3], "a": [9]}, (9, ["a"])),
    ],
)
def test_each_slot_needs_exactly_one_owner(claims, verdict):
    assert misowned(range(1, 4), claims) == verdict
