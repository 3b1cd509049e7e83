"""One request's tokens in one forward pass, and what each mode means for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from specdiff.reference.modes import Layout, Mode

PREFIX = -1


@dataclass(frozen=True)
class Tokens:
    """A cached prefix and the new tokens, which are the queries.

    Keys are numbered prefix first. `parents[i]` is the new token that token `i` continues, or
    PREFIX; without `parents` the new tokens form a chain.
    """

    prefix: int
    new: int
    parents: tuple[int, ...] | None = None

    @property
    def keys(self) -> int:
        return self.prefix + self.new

    @cached_property
    def ancestry(self) -> Tensor | None:
        """[new, new]: whether the column is the row's token or an ancestor. None for a chain."""
        if self.parents is None:
            return None
        lines: list[list[bool]] = []
        for token, parent in enumerate(self.parents):
            lines.append([False] * self.new if parent == PREFIX else lines[parent].copy())
            lines[token][token] = True
        return torch.tensor(lines)

    @cached_property
    def positions(self) -> Tensor:
        """[keys]: a new token's position is the prefix length plus its depth."""
        if self.ancestry is None:
            return torch.arange(self.keys)
        return torch.cat([torch.arange(self.prefix), self.prefix + self.ancestry.sum(1) - 1])


def tokens_of(
    mode: Mode, prefix: int, new: int, *, tree: Sequence[int] = (), topk: int = 0
) -> Tokens:
    """`new` tokens in a mode's layout. `tree` holds the parents of nodes 1, 2, ..."""
    if mode.record.layout == Layout.BRANCHES:
        # Token `step * topk + branch` continues the same branch's previous step.
        return Tokens(prefix, new, tuple(max(i - topk, PREFIX) for i in range(new)))
    return Tokens(prefix, new, (PREFIX, *tree) if tree else None)
