"""Seeded weights under which any draft is often right, and a wrong key changes tokens.

Only three tokens can win, and two channels decide between them. Each one's embedding pushes those
channels away from itself, so that the text does not settle on one token.
"""

import math
import re

import torch
from torch import Tensor, nn

from specdiff.cases.models.configs import target_config
from specdiff.cases.models.records import Tensors
from specdiff.cases.models.tiny import WINNERS, depth_of, text_of
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.models.weights import EMBEDDING, HEAD, adds_one, seeded

_LAST_NORM = re.compile(r"^(model\.|language_model\.)*norm\.weight$")
_HEAD, _PUSH = 4.0, -2.5  # the lengths of a winner's two channels, in the head and the embedding
_GAINS = {
    r"o_proj\.weight|out_proj\.weight": 2.0,  # Attention outweighs the last token.
    r"q_norm\.weight": 3.0,  # It goes to few keys.
    r"sink": 4.0,  # It keeps its share beside those keys.
    r"markov_w2|successor_codebook": 1e-3,  # These heads would outweigh the three tokens.
}
_QUERIES = 3.0


def seeded_for_a_witness(
    name: str, parameter: Tensor, owner: nn.Module, tensors: Tensors, salt: str
) -> Tensor:
    value = seeded(name, parameter, owner, tensors, salt)
    if HEAD.search(name):
        return _with_winners(torch.zeros_like(value), _HEAD)
    if EMBEDDING.search(name):
        layers = depth_of(target_config(current.case)) / 2  # Each adds to the channels.
        return _with_winners(value, _PUSH * layers * float(value.float().std()))
    if _LAST_NORM.search(name) and text_of(target_config(current.case))["tie_word_embeddings"]:
        kept = torch.zeros_like(value)
        kept[:2] = _HEAD / _PUSH
        return kept - 1 if adds_one(parameter, owner) else kept
    if name.endswith("qkv_proj.weight"):
        value[: owner.output_sizes[0]] *= _QUERIES  # type: ignore[index]
    gain = next((gain for key, gain in _GAINS.items() if re.search(key, name)), 1.0)
    return gain * value if gain != 1 else value


def _with_winners(rows: Tensor, size: float) -> Tensor:
    rows[:, :2] = 0
    for place, token in enumerate(WINNERS):
        angle = 2 * math.pi * place / len(WINNERS)
        rows[token, 0], rows[token, 1] = size * math.cos(angle), size * math.sin(angle)
    return rows
