"""The references of histories: what a layer sees, what a request asks for, and each draft."""

import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from specdiff.cases import Mode
from specdiff.cases.families import default_modes
from specdiff.cases.where import Where
from specdiff.reference.choosing import Choosing, allowed_after
from specdiff.reference.drafts.blocks import BlockDraft
from specdiff.reference.drafts.ngrams import Ngrams
from specdiff.reference.drafts.uno import UnoDraft
from specdiff.reference.generation import Generation
from specdiff.reference.masks import Reach
from specdiff.reference.toy_models import MASK_TOKEN, VOCAB_SIZE, ToyModels

REACHES = [Reach(), Reach(window=2), Reach(chunk=4), Reach(bidirectional=True), Reach(2, 0, True)]


@pytest.mark.parametrize("reach", REACHES, ids=str)
def test_a_span_holds_the_keys_that_a_query_sees(reach):
    for query in range(10):
        seen = [
            key
            for key in range(10)
            if (reach.bidirectional or key <= query)
            and (not reach.window or abs(key - query) <= reach.window)
            and (not reach.chunk or key // reach.chunk == query // reach.chunk)
        ]
        assert list(range(*reach.span(query, 10))) == seen


@pytest.mark.parametrize(
    ("choosing", "expected"),
    [
        (Choosing(frequency=1), [2, -5, 4]),
        (Choosing(presence=1), [3, -5, 4]),
        (Choosing(repetition=2), [2, -8, 4]),
        (Choosing(bias=((2, 1.5),)), [4, -4, 5.5]),
        (Choosing(min_tokens=4, stop_token=2), [4, -4, -torch.inf]),
        (Choosing(min_tokens=3, stop_token=2), [4, -4, 4]),
    ],
)
def test_a_requests_settings_change_the_logits(choosing, expected):
    logits = torch.zeros(VOCAB_SIZE)
    logits[:3] = torch.tensor([4, -4, 4])
    assert choosing.adjusted(logits, [0, 0, 1])[:3].tolist() == expected


@given(seed=st.integers(0, 999))
def test_a_generation_keeps_to_its_grammar(seed):
    output = Generation(ToyModels(seed, torch.float16), [3], Choosing(grammar=seed)).tokens(9)[1:]
    assert all(allowed_after(seed, output[:at])[token] for at, token in enumerate(output))


@pytest.mark.parametrize(("from_anchor", "masks"), [(False, 3), (True, 2)])
def test_a_block_is_the_last_token_and_then_masks(from_anchor, masks):
    generation = Generation(ToyModels(1, torch.float16), [3, 1, 4])
    draft = BlockDraft(generation, 3, from_anchor=from_anchor)
    rows = draft.rows(3)
    assert [row.token for row in rows] == [generation.tokens(4)[3], *[MASK_TOKEN] * masks]
    assert [row.position for row in rows] == list(range(3, 4 + masks))
    assert len(draft.proposal(rows)) == 3
    assert rows[0].seen != draft.rows(3, start=1)[0].seen


def test_ngrams_know_what_followed_and_forget_longer_runs():
    ngrams = Ngrams(longest=3)
    ngrams.add([1, 2, 3, 4, 2, 5])
    assert [token for token in range(6) if ngrams.continues([9, 2], (token,))] == [3, 5]
    assert [token for token in range(6) if ngrams.continues([1, 2], (token,), matched=2)] == [3]
    assert not ngrams.continues([1], (2, 3, 4))
    assert [ngrams.longest_match(text) for text in ([1, 2, 3], [9, 3], [5])] == [2, 1, 0]


@given(seed=st.integers(0, 999), topk=st.integers(1, 3), size=st.integers(1, 4))
def test_unos_tree_has_the_likeliest_paths(seed, topk, size):
    models = ToyModels(seed, torch.float16, habitual=True)
    draft = UnoDraft(Generation(models, [3, 1, 4]))
    rows = draft.rows(3, noise=[5, 9, 2])
    guesses = models.habitual_tokens(3)[1:, rows[0].token].tolist()
    odds = [
        models.draft_logits(guess, row.position, row.seen).double().softmax(0)
        for guess, row in zip(guesses, rows[1:], strict=True)
    ]
    choices = [one.topk(topk).indices.tolist() for one in odds]
    paths = [path for depth in range(4) for path in itertools.product(*choices[:depth])]
    paths.sort(key=lambda path: -math.prod(odds[at][token] for at, token in enumerate(path)))
    assert draft.tree(rows, topk, size).nodes == paths[:size]


@pytest.mark.parametrize(
    ("where", "modes"),
    [
        ("algorithm=ngram", {Mode.TARGET_VERIFY, Mode.LOOP}),
        ("compact=1", set(Mode) - {Mode.SAMPLING, Mode.MODEL}),
        ("logprobs=1", {Mode.LOOP}),
        ("topk>1", set(Mode) - {Mode.SAMPLING, Mode.MODEL}),
        ("", set(Mode) - {Mode.SAMPLING, Mode.MODEL}),
    ],
)
def test_a_default_search_has_histories_and_the_passes_that_can_meet_it(where, modes):
    assert set(default_modes(Where.parse(where))) == modes
