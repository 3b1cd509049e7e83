"""A toy hidden state: the logits, then the bytes of two digests, which bfloat16 holds exactly."""

import torch
from torch import Tensor, nn

from specdiff.reference.toy_models import VOCAB_SIZE

_BYTES = 4
HIDDEN_SIZE = 2 * VOCAB_SIZE


def packed(logits: Tensor, digests: tuple[Tensor, Tensor]) -> Tensor:
    octets = (torch.stack(digests, 1)[..., None] >> _shifts(logits.device) & 255).flatten(1)
    used = torch.cat([logits, octets.to(logits.dtype)], 1)
    return nn.functional.pad(used, (0, HIDDEN_SIZE - used.shape[1]))


def unpacked(hidden: Tensor) -> tuple[Tensor, Tensor]:
    """The digests. Of several states side by side: the last's first, and the sum of the seconds."""
    states = hidden.unflatten(1, (-1, HIDDEN_SIZE))
    octets = states[..., VOCAB_SIZE : VOCAB_SIZE + 2 * _BYTES].long().unflatten(2, (2, _BYTES))
    digests = (octets << _shifts(hidden.device)).sum(-1)
    return digests[:, -1, 0], digests[..., 1].sum(1)


def _shifts(device: torch.device) -> Tensor:
    return 8 * torch.arange(_BYTES, device=device)
