"""The recurrences and the selection, each against a second formulation."""

import pytest
import torch
from torch.nn import functional

from specdiff.reference import recurrences, toy_index, toy_state
from specdiff.reference.recurrences import Inputs, RecurrentLayer, Shape
from specdiff.reference.selection import index_scores, selected
from specdiff.reference.tokens import PREFIX

TOKENS, HEADS, SIZE = 6, 2, 4
CHAIN = tuple(range(PREFIX, TOKENS - 1))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def normal(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def test_the_convolution_is_torchs():
    x, taps, window = normal(TOKENS, 5), normal(4, 5), normal(3, 5)
    output, windows = recurrences.causal_convolution(x, taps, window, CHAIN)
    expected = functional.conv1d(torch.cat([window, x]).T, taps.T[:, None], groups=5).T
    torch.testing.assert_close(output, functional.silu(expected))
    assert torch.equal(windows[-1], x[-3:])


def test_mamba2_is_attention_with_decayed_weights():
    x, b, c = (normal(TOKENS, HEADS, SIZE) for _ in range(3))
    dt, a = normal(TOKENS, HEADS).abs(), -normal(HEADS).abs()
    output, _ = recurrences.mamba2(x, b, c, dt, a, torch.zeros(HEADS, SIZE, SIZE), CHAIN)
    decayed = (dt * a).cumsum(0).T
    weights = torch.einsum("thk,shk->hts", c, b) * (decayed[..., None] - decayed[:, None]).exp()
    torch.testing.assert_close(output, torch.einsum("hts,sh,shv->thv", weights.tril(), dt, x))


@pytest.mark.parametrize("gates", [1, SIZE])
def test_the_delta_rule_is_a_step_of_gradient_descent(gates):
    q, k, v = (normal(1, HEADS, SIZE) for _ in range(3))
    decay, beta = normal(1, HEADS, gates).sigmoid(), normal(1, HEADS).sigmoid()
    state = normal(HEADS, SIZE, SIZE)
    output, (after,) = recurrences.delta_rule(q, k, v, decay, beta, state, [PREFIX])
    kept = (state * decay[0, :, None]).requires_grad_()
    recalled = torch.einsum("hvk,hk->hv", kept, functional.normalize(k[0], dim=-1))
    (beta[0] * (recalled - v[0]).square().sum(1) / 2).sum().backward()
    torch.testing.assert_close(after, kept - kept.grad)
    read = torch.einsum("hvk,hk->hv", after, q[0] / q[0].norm(dim=1, keepdim=True) / 2)
    torch.testing.assert_close(output[0], read)


@pytest.mark.parametrize("kind", ["gdn", "mamba2", "kda"])
def test_a_node_of_a_tree_is_the_end_of_its_path(kind):
    shape = Shape(kind, 1 + (kind == "kda"), HEADS, SIZE)
    channels = sum(shape.widths)
    layer = RecurrentLayer(shape, normal(4, channels), normal(HEADS), normal(shape.gates))
    inputs = Inputs(*(normal(TOKENS, width) for width in (channels, shape.gates, HEADS)))
    cached, path = (normal(3, channels), normal(HEADS, SIZE, SIZE)), [0, 2, 5]
    tree = layer.run(inputs, *cached, (PREFIX, 0, 0, 1, 3, 2))
    chain = layer.run(Inputs(*(part[path] for part in inputs)), *cached, CHAIN[:3])
    for of_tree, of_chain in zip(tree, chain, strict=True):
        torch.testing.assert_close(of_tree[5], of_chain[2])


@pytest.mark.parametrize("kind", ["gdn", "mamba2", "kda"])
def test_the_exact_layer_keeps_each_mark_in_its_register(kind):
    shape, marks = Shape(kind, 1, 1, 8), torch.randint(3, (TOKENS, 8)).float()
    inputs = toy_state.exact_inputs(shape, marks, torch.arange(TOKENS))
    layer = toy_state.exact_layer(shape, delays=False)
    output, _, states = layer.run(inputs, torch.zeros(3, 24), torch.zeros(1, 8, 8), CHAIN)
    close = {"atol": 1e-4, "rtol": 0, "check_dtype": False}
    torch.testing.assert_close(states[-1][0].T[:TOKENS] / toy_state.STORED, marks, **close)
    counts = output[:, 0] / toy_state.output_of_a_mark(shape)
    torch.testing.assert_close(counts, marks.cumsum(0), **close)


def test_a_query_selects_its_best_visible_keys():
    scores, seen = normal(9, 9), torch.ones(9, 9, dtype=torch.bool).tril()
    for query, row in enumerate(selected(seen, scores, 4)):
        best = sorted(range(query + 1), key=lambda key: -scores[query, key])[:4]
        assert row.nonzero()[:, 0].tolist() == sorted(best)


def test_the_exact_indexer_scores_a_key_by_its_rank_even_in_fp8():
    ranks = torch.randint(1 << 20, (50, toy_index.ORDERS))
    keys = toy_index.index_keys(ranks).float()
    scales = keys.amax(1, keepdim=True) / 448
    stored = (keys / scales).to(torch.float8_e4m3fn).float() * scales
    queries = toy_index.index_queries(torch.arange(toy_index.ORDERS))
    scores = index_scores(queries, stored, torch.tensor(toy_index.PLACES))
    assert torch.equal(scores, ranks.T.double())
