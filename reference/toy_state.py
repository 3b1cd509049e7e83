"""The toy target's recurrent layer, whose state is exact and names each token in it.

Nothing decays. K is the position, one-hot, so the state has a register for each position. V is the
marks of the token's key, and Q reads all registers, so the output counts marks as attention does.
The convolution delays each channel of V by 0 to 3 tokens, so its window matters too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from specdiff.reference.recurrences import Inputs, RecurrentLayer, Shape
from specdiff.reference.toy_models import PRIME, channel_weight, marked_channels

CONV_WIDTH = 4
UNIT = 16.0  # SiLU leaves 0 and its multiples as they are.
# What one mark leaves in a register: the delta rule's beta is a half, and Mamba2's dt is 1/32.
STORED = UNIT / 2
_DT, _NO_DECAY = STORED / UNIT**2, -40.0


@dataclass(frozen=True)
class Delay:
    """The channels that the convolution delays by so many tokens. It sees keys as a Reach does."""

    tokens: int

    def span(self, position: int, length: int) -> tuple[int, int]:
        return 0, max(0, position + 1 - self.tokens)

    def digest(self, key: int) -> int:
        own = (channel for channel in marked_channels(key) if channel % CONV_WIDTH == self.tokens)
        return sum(map(channel_weight, own)) % PRIME


DELAYS = tuple(map(Delay, range(CONV_WIDTH)))


def registers(keys: Sequence[int]) -> list[int]:
    """The digest of each position's register, after these keys."""
    return [
        sum(delay.digest(keys[at - delay.tokens]) for delay in DELAYS[: at + 1]) % PRIME
        for at in range(len(keys))
    ]


def exact_layer(shape: Shape, *, delays: bool) -> RecurrentLayer:
    """The layer's weights. Without `delays`, the convolution passes each token as it is."""
    channels = torch.arange(sum(shape.widths), device="cpu")
    delay = channels % CONV_WIDTH * (channels >= sum(shape.widths[:2])) * delays
    taps = torch.arange(CONV_WIDTH, device="cpu").flip(0)[:, None] == delay
    log_rate = torch.full((shape.heads,), _NO_DECAY, dtype=torch.float32)
    dt_bias = torch.full((shape.gates,), math.log(math.expm1(_DT)), dtype=torch.float32)
    return RecurrentLayer(shape, taps.float().to(log_rate.device), log_rate, dt_bias)


def exact_inputs(shape: Shape, marks: Tensor, registers: Tensor) -> Inputs:
    """Each token adds its `marks`, [tokens, channels], to its register in every head."""
    k = (registers[:, None] == torch.arange(shape.size, device=marks.device)).to(marks.dtype)
    k = k.repeat(1, shape.key_heads)
    v = torch.nn.functional.pad(marks, (0, shape.size - marks.shape[1])).repeat(1, shape.heads)
    gates = (k.new_zeros(len(k), count) for count in (shape.gates, shape.heads))
    return Inputs(UNIT * torch.cat([torch.ones_like(k), k, v], 1), *gates)


def output_of_a_mark(shape: Shape) -> float:
    return STORED * UNIT if shape.kind == "mamba2" else STORED / shape.size
