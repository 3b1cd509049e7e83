"""The count code: values for V that let the visibility oracle read off which keys a query saw.

With Q = 0 attention is the mean of the values seen. Each token's V is 1 in one channel of one
probe layer and 0 elsewhere, so output times key count is the number of keys seen per channel.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from specdiff.cases.case import Case
from specdiff.harness.transfers import to_device

# bfloat16 keeps 8 bits, so counts up to here stay exact through this many roundings.
MARKS_PER_CHANNEL, ROUNDINGS = 32, 4
# The probes of n marked tokens take n * n / 16 numbers. With `few_marks`, these are marked: the
# first tokens (the new ones, and the prefix's start), the last, and some at random.
FIRST_MARKED, LAST_MARKED, FEW_MARKS = 256, 1024, 2048
# Past so many numbers in a layer, they are marked only once.
MARKED_TWICE = 1 << 25


def merged_chunks(case: Case) -> int:
    """In how many chunks MLA prefill takes the longest prefix. Requests share `kv_capacity`."""
    if not case.kv_capacity:
        return 0
    prefix = max(request.prefix for request in case.requests)
    return -(-prefix // (case.kv_capacity // len(case.requests)))


def marks_per_channel(case: Case) -> int:
    """The most marks in a channel. MLA prefill gets fewer: each merge of chunks rounds again."""
    if not case.kv_capacity or case.dtype != "bfloat16":
        return MARKS_PER_CHANNEL
    return MARKS_PER_CHANNEL * ROUNDINGS // (ROUNDINGS - 1 + max(1, merged_chunks(case)))


@dataclass(frozen=True)
class CountCode:
    tokens: int
    channels: int
    depth: int = MARKS_PER_CHANNEL  # the most marks in one channel
    few: bool = False

    @classmethod
    def of(cls, case: Case) -> "CountCode":
        """The code for a case's judged batch. A shared prefix counts once."""
        tokens = sum(r.prefix - r.shared + case.new_tokens(r) for r in case.requests)
        return cls(tokens, case.value_dim, marks_per_channel(case), case.few_marks)

    @property
    def marked(self) -> int:
        return min(self.tokens, FEW_MARKS) if self.few else self.tokens

    @property
    def gain(self) -> int:
        """The value of a mark. Among a million keys, float16 could not hold the mean of a 1."""
        return 1 << (self.tokens // self.marked).bit_length() - 1

    @property
    def size(self) -> int:
        """The number of cells. The tokens without marks are all in one more."""
        return self.layers * self.channels

    @property
    def tolerance(self) -> float:
        """The relative error allowed in a count: half a key in the fullest channel."""
        return 0.5 / self.depth

    @property
    def layers_per_marking(self) -> int:
        return -(-self.marked // (self.channels * self.depth))

    @property
    def markings(self) -> int:
        """How many times each token is marked. Tokens that share one channel differ in the other.

        So a swap of any two tokens shows, and a token's pair of channels names it.
        """
        too_long = self.few and self.tokens * self.channels > MARKED_TWICE
        return 1 if too_long or self.tokens <= self.channels else 2

    @property
    def layers(self) -> int:
        return self.markings * self.layers_per_marking

    def cells(self, device: torch.device) -> Tensor:
        """[markings, tokens]: where each token is marked, as `layer * channels + channel`."""
        return to_device(torch.tensor(self._cells), device)

    @cached_property
    def _cells(self) -> NDArray[np.int64]:
        # Shuffled, or two whole pages of tokens could fill the same channels equally.
        token = torch.randperm(self.marked, generator=torch.Generator().manual_seed(0)).numpy()
        lap = token // self.channels
        marking = np.arange(self.markings)[:, None]
        layer = marking * self.layers_per_marking + lap // self.depth
        cells = np.full((self.markings, self.tokens), self.size)
        cells[:, self._chosen] = layer * self.channels + (token + marking * lap) % self.channels
        return cells

    @cached_property
    def _chosen(self) -> NDArray[np.int64]:
        """The tokens that are marked."""
        tokens = np.arange(self.tokens)
        if self.marked == self.tokens:
            return tokens
        first, middle, last = np.split(tokens, [FIRST_MARKED, -LAST_MARKED])
        some = np.random.default_rng(0).permutation(middle)[: FEW_MARKS - len(first) - len(last)]
        return np.concatenate([first, some, last])

    def marks(self, heads: int, dtype: torch.dtype, device: torch.device) -> Tensor:
        """The probe layers' V, as [layers, tokens, heads, channels].

        Every head has every mark, one channel further on, so a mix-up of heads shows too.
        """
        shape, head = (self.layers, self.tokens, heads, self.channels), np.arange(heads)
        layer, channel = np.divmod(self._cells[:, self._chosen, None], self.channels)
        token = self._chosen[:, None]
        marked = np.ravel_multi_index((layer, token, head, (channel + head) % self.channels), shape)
        marks = torch.zeros(shape, dtype=dtype, device=device)
        places = to_device(torch.from_numpy(marked.ravel()), device)
        marks.view(-1).index_fill_(0, places, self.gain)
        return marks

    def counts_behind(self, means: Tensor, expected: Tensor) -> Tensor:
        """Recovers whole counts from the means; if several fit, those nearest to `expected`.

        The backend divided by the number of keys that it saw, which is not known.
        """
        if not (means > 0).any():
            return torch.zeros_like(means)
        smallest = torch.arange(1, 2 * self.depth + 1, device=means.device)[:, None]
        guesses = means / means[means > 0].min() * smallest
        misfit = ((guesses - guesses.round()).abs() / guesses.clamp_min(1)).amax(1)
        distance = (guesses.round() - expected).abs().sum(1)
        fitting = misfit <= misfit.min() + self.tolerance / 2
        return guesses[distance.where(fitting, torch.inf).argmin()].round()
