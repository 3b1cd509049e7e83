"""The toy target's recurrent layer, whose state is exact and names each token in it.

Nothing decays. K is the position, one-hot, so the state has a register for each position. V is the
marks of the token's key, and Q reads all registers, so the output counts marks as attention does.
The convolution delays each channel of V by 0 to 3 tokens, so its window matters too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from specdiff.reference.toy_models import CHANNELS, PRIME, channel_weight, marked_channels

CONV_WIDTH = 4
UNIT = 16.0  # SiLU leaves 0 and its multiples as they are.
# What one mark leaves in a register: the delta rule's beta is a half, and Mamba2's dt is 1/32.
STORED = UNIT / 2
BETA_LOGIT, MAMBA2_DT = 0.0, STORED / UNIT**2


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


def taps(channels: int, *, delayed: bool) -> Tensor:
    """The convolution's weights for Q or K, or for V: [width, channels], oldest first."""
    delays = torch.arange(channels) % CONV_WIDTH * delayed
    return (torch.arange(CONV_WIDTH).flip(0)[:, None] == delays).float()


def projections(marks: Tensor, positions: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Q, K and V before the convolution, for a state of `size` registers of `size` channels."""
    k = (positions[:, None] == torch.arange(size, device=marks.device)).to(marks.dtype)
    v = torch.nn.functional.pad(marks, (0, size - CHANNELS))
    return torch.full_like(k, UNIT), UNIT * k, UNIT * v
