"""The model that a real engine serves can tell a right engine from a wrong one."""

import pytest
import torch
from safetensors.torch import load_file

from specdiff.reference.tiny_llama import TinyLlama

PROMPT = list(range(3, 20))


@pytest.fixture(scope="module")
def model():
    return TinyLlama(seed=0)


def greedy(model, seen=lambda tokens: tokens):
    tokens = list(PROMPT)
    for _ in range(40):
        tokens.append(int(model.logits(seen(tokens))[-1].argmax()))
    return tokens[len(PROMPT) :]


def test_greedy_output_has_no_departure(model):
    assert model.departures(PROMPT, greedy(model)) == []


def test_an_engine_that_drops_one_key_departs(model):
    assert model.departures(PROMPT, greedy(model, lambda tokens: tokens[:-2] + tokens[-1:]))


def test_the_last_token_decides_some_of_the_next_ones(model, tmp_path):
    model.save(tmp_path / "target", tmp_path / "draft")
    head = load_file(tmp_path / "target/model.safetensors")["lm_head.weight"].float()
    embedding = load_file(tmp_path / "draft/model.safetensors")["embed_tokens.weight"].float()
    output = torch.tensor(greedy(model))
    agreement = ((embedding[output[:-1]] @ head.T).argmax(1) == output[1:]).float().mean()
    assert 0.3 < agreement < 0.9
