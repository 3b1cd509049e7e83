"""Which keys a query sees."""

from dataclasses import dataclass
from typing import Any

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

    def span(self, position: Any, length: Any) -> tuple[Any, Any]:
        """Where the keys that a query sees start and stop, in a chain of `length` tokens.

        Takes ints or tensors.
        """
        start, stop = 0 * position, length if self.bidirectional else position + 1
        if self.window:
            start = (position - self.window) * (position > self.window)
            beyond = stop - position - self.window - 1
            stop = stop - beyond * (beyond > 0)
        if self.chunk:
            start = position // self.chunk * self.chunk
        return start, stop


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
