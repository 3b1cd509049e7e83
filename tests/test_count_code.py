import pytest
import torch

from specdiff.harness.count_code import MARKS_PER_CHANNEL, CountCode


@pytest.mark.parametrize("depth", [11, MARKS_PER_CHANNEL])
@pytest.mark.parametrize("channels", [32, 64, 1024])
@pytest.mark.parametrize("tokens", [1, 64, 65, 2048, 2049, 70000])
def test_no_two_tokens_look_alike_and_no_channel_overflows(tokens, channels, depth):
    code = CountCode(tokens, channels, depth)
    cells = code.cells(torch.device("cpu"))
    assert cells.T.unique(dim=0).shape[0] == tokens
    assert cells.flatten().bincount().max() <= depth
    assert cells.max() < code.layers * channels
