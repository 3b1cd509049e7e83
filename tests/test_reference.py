"""The reference, against things that share no code with it."""

import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from specdiff.reference import attention as attention_module
from specdiff.reference.attention import Scoring, masks_of
from specdiff.reference.masks import Reach, visible
from specdiff.reference.modes import Mode
from specdiff.reference.tokens import Tokens, tokens_of

SCORING = Scoring(scale=0.3)
REACHES = st.sampled_from([Reach(), Reach(window=1), Reach(window=3), Reach(chunk=4)])


def inputs(tokens):
    random = torch.Generator().manual_seed(0)
    shapes = [(tokens.new, 4, 8), (tokens.keys, 2, 8), (tokens.keys, 2, 6)]
    return [torch.randn(shape, generator=random, dtype=torch.float64) for shape in shapes]


def attention(q, k, v, tokens, reach, scoring):
    masks = masks_of(tokens, reach, q.shape[1], q.device)
    return attention_module.attention(q, k, v, masks, scoring)


def sdpa(q, k, v, **options):
    heads_first = (x.transpose(0, 1) for x in (q, k, v))
    out = F.scaled_dot_product_attention(*heads_first, scale=0.3, enable_gqa=True, **options)
    return out.transpose(0, 1)


def over_path(q, k, v, path, reach):
    """The last of `path`'s keys as a plain decode over them."""
    return attention(q[None], k[path], v[path], Tokens(len(path) - 1, 1), reach, SCORING)[0]


@given(st.integers(1, 9), st.integers(2, 8))
def test_a_temperature_scales_each_query_by_its_position(prefix, length):
    tokens = tokens_of(Mode.TARGET_VERIFY, prefix, 5, tree=[0, 0, 1, 3])
    q, k, v = inputs(tokens)
    positions = (prefix + torch.tensor([0, 1, 1, 2, 3])).double()
    gains = torch.where(positions > length, positions.log2() / math.log2(length), 1)
    got = attention(q, k, v, tokens, Reach(), Scoring(0.3, temperature_len=length))
    scaled = attention(q * gains[:, None, None], k, v, tokens, Reach(), SCORING)
    torch.testing.assert_close(got, scaled)


@given(st.integers(1, 30))
def test_prefill_is_causal_sdpa(length):
    q, k, v = inputs(tokens := tokens_of(Mode.EXTEND, 0, length))
    got = attention(q, k, v, tokens, Reach(), SCORING)
    torch.testing.assert_close(got, sdpa(q, k, v, is_causal=True))


@given(st.integers(0, 12), st.integers(1, 8))
def test_a_dllm_block_is_unmasked_sdpa(prefix, block):
    q, k, v = inputs(tokens := tokens_of(Mode.DLLM_EXTEND, prefix, block))
    got = attention(q, k, v, tokens, Reach(bidirectional=True), SCORING)
    torch.testing.assert_close(got, sdpa(q, k, v))


@pytest.mark.parametrize(
    ("reach", "first"),
    [(Reach(), 0), (Reach(window=3), 6), (Reach(window=20), 0), (Reach(chunk=4), 8)],
)
def test_decode_is_sdpa_over_the_keys_in_reach(reach, first):
    q, k, v = inputs(tokens := tokens_of(Mode.DECODE, 9, 1))
    got = attention(q, k, v, tokens, reach, SCORING)
    torch.testing.assert_close(got, sdpa(q, k[first:], v[first:]))


def test_a_bidirectional_window_reaches_both_ways():
    seen = visible(Tokens(0, 6), Reach(window=1, bidirectional=True), slice(2, 3), "cpu")
    assert seen.int().tolist() == [[0, 1, 1, 1, 0, 0]]


@given(st.lists(st.integers(1, 7), min_size=2, max_size=4), REACHES)
def test_prefill_in_chunks_equals_prefill_at_once(chunks, reach):
    q, k, v = inputs(whole := Tokens(0, sum(chunks)))
    parts, done = [], 0
    for chunk in chunks:
        end = done + chunk
        tokens = tokens_of(Mode.EXTEND, done, chunk)
        parts.append(attention(q[done:end], k[:end], v[:end], tokens, reach, SCORING))
        done = end
    torch.testing.assert_close(torch.cat(parts), attention(q, k, v, whole, reach, SCORING))


@given(st.integers(1, 9), st.lists(st.floats(0, 0.999), min_size=1, max_size=10), REACHES)
def test_a_tree_node_equals_a_chain_over_its_ancestors(prefix, picks, reach):
    tree = [int(pick * (index + 1)) for index, pick in enumerate(picks)]
    q, k, v = inputs(tokens := tokens_of(Mode.TARGET_VERIFY, prefix, len(tree) + 1, tree=tree))
    got = attention(q, k, v, tokens, reach, SCORING)
    for node in range(tokens.new):
        line = [node]
        while line[0]:
            line.insert(0, tree[line[0] - 1])
        path = [*range(prefix), *(prefix + n for n in line)]
        assert tokens.positions[prefix + node] == len(path) - 1
        torch.testing.assert_close(got[node], over_path(q[node], k, v, path, reach))


@given(st.integers(1, 9), st.integers(1, 4), st.integers(1, 4), REACHES)
def test_a_draft_branch_equals_decoding_that_branch_alone(prefix, topk, steps, reach):
    q, k, v = inputs(tokens := tokens_of(Mode.DRAFT_DECODE, prefix, topk * steps, topk=topk))
    got = attention(q, k, v, tokens, reach, SCORING)
    for token in range(tokens.new):
        path = [*range(prefix), *range(prefix + token % topk, prefix + token + 1, topk)]
        torch.testing.assert_close(got[token], over_path(q[token], k, v, path, reach))


def test_a_sink_is_one_more_key_whose_value_is_zero():
    q, k, v = inputs(tokens := Tokens(5, 1))
    sinks = torch.tensor([0.0, 1.0, 2.0, -1.0], dtype=torch.float64)
    bias = F.pad(sinks[:, None, None], (6, 0))
    expected = sdpa(q, *(F.pad(x, (0, 0, 0, 0, 0, 1)) for x in (k, v)), attn_mask=bias)
    got = attention(q, k, v, tokens, Reach(), Scoring(0.3, sinks=sinks))
    torch.testing.assert_close(got, expected)


def test_softcap_bounds_the_scores():
    q, k, v = inputs(tokens := Tokens(5, 1))
    scores = 0.3 * torch.einsum("qhd,khd->hqk", q, k.repeat_interleave(2, 1))
    expected = sdpa(0 * q, k, v, attn_mask=0.5 * torch.tanh(scores / 0.5))
    torch.testing.assert_close(attention(q, k, v, tokens, Reach(), Scoring(0.3, 0.5)), expected)


def test_query_blocks_do_not_change_the_answer(monkeypatch):
    q, k, v = inputs(tokens := tokens_of(Mode.TARGET_VERIFY, 3, 5, tree=[0, 0, 1, 2]))
    whole = attention(q, k, v, tokens, Reach(window=2), SCORING)
    monkeypatch.setattr(attention_module, "BLOCK_SCORES", 64)
    torch.testing.assert_close(attention(q, k, v, tokens, Reach(window=2), SCORING), whole)


@pytest.mark.parametrize("mode", [mode for mode in Mode if mode != Mode.LOOP])
def test_in_every_mode_a_token_sees_the_prefix_and_itself(mode):
    seen = visible(tokens_of(mode, 3, 4, topk=2), Reach(), slice(None), "cpu")
    assert seen[:, :3].all()
    assert seen[:, 3:].diagonal().all()
    assert not seen[:, 3:].triu(1).any()
