"""Which keys a query sees."""

from dataclasses import dataclass

import torch
from torch import Tensor

from specdiff.reference.tokens import Tokens


@dataclass(frozen=True)
class Reach:
    """How far a layer looks. 0 turns a limit off.

    `window` counts the positions visible on each side, besides the query's own.
    `chunk` confines a query to its own aligned block of positions.
    """

    window: int = 0
    chunk: int = 0
    bidirectional: bool = False

    @property
    def local(self) -> bool:
        return bool(self.window or self.chunk)


def visible(tokens: Tokens, reach: Reach, queries: slice, device: torch.device) -> Tensor:
    """The mask [queries, keys] for a slice of the new tokens."""
    key = tokens.positions.to(device, non_blocking=True)[None, :]
    query = key[0, tokens.prefix :][queries, None]
    seen = key <= query
    if tokens.ancestry is not None:
        seen[:, tokens.prefix :] = tokens.ancestry[queries].to(device, non_blocking=True)
    if reach.bidirectional:
        seen.fill_(True)
    if reach.window:
        seen &= (query - key).abs() <= reach.window
    if reach.chunk:
        seen &= query // reach.chunk == key // reach.chunk
    return seen
