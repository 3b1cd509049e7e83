"""The tensors of a single pass's two recurrent layers.

One has random inputs. The other is a probe, as in `reference/toy_state.py`: each token leaves one
mark in a register of its own, so a state names the tokens in it.
"""

from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from specdiff.cases.case import Case
from specdiff.cases.choices import SeededChooser
from specdiff.reference import toy_state
from specdiff.reference.modes import Layout
from specdiff.reference.recurrences import Inputs, RecurrentLayer, Shape
from specdiff.reference.tokens import PREFIX
from specdiff.reference.toy_state import CONV_WIDTH, STORED


@dataclass(frozen=True)
class StateLayer:
    weights: RecurrentLayer
    inputs: Inputs
    windows: Tensor  # what is cached: [requests, width - 1, channels]
    states: Tensor  # [requests, heads, V, K]


class StateWorkload:
    def __init__(self, case: Case, trees: list[tuple[int, ...]], device: torch.device) -> None:
        """`trees` has the parents of each request's new tokens."""
        self.case, self.trees, self.device = case, trees, device
        self.shape = Shape(case.state, case.kv_heads, case.q_heads, case.head_dim)
        self.starts = [0, *accumulate(map(len, trees))]
        self.committed = list(map(self._committed, range(len(trees))))
        self._random = torch.Generator().manual_seed(case.seed)
        self._cached = torch.tensor([request.prefix > 0 for request in case.requests])
        self.probe, self.numeric = self._probe(), self._numeric()
        self.layers = (self.probe, self.numeric)

    def cell(self, request: int, token: int) -> tuple[int, int]:
        """The channel and the register that a token marks. PREFIX stands for all that is cached."""
        number = -1 - request if token == PREFIX else self.starts[request] + token
        return number % self.shape.size, token % self.shape.size

    def _committed(self, request: int) -> list[int]:
        """The new tokens that the request keeps. A verify accepts the path to any one node."""
        parents = self.trees[request]
        path = [len(parents) - 1]
        if self.case.layout == Layout.TREE:
            path = [SeededChooser(self.case.seed, request).integer(0, path[0])]
        while parents[path[0]] != PREFIX:
            path.insert(0, parents[path[0]])
        return path

    def _probe(self) -> StateLayer:
        shape, requests = self.shape, range(len(self.trees))
        cells = torch.tensor([self.cell(r, t) for r in requests for t in range(len(self.trees[r]))])
        inputs = toy_state.exact_inputs(
            shape, one_hot(cells[:, 0], shape.size).float(), cells[:, 1]
        )
        states = torch.zeros(len(requests), shape.heads, shape.size, shape.size)
        for request in requests:
            states[request, :, *self.cell(request, PREFIX)] = STORED * self._cached[request]
        return StateLayer(
            toy_state.exact_layer(shape, delays=False), inputs, self._windows(), states
        )

    def _numeric(self) -> StateLayer:
        shape, tokens = self.shape, self.starts[-1]
        channels = sum(shape.widths)
        # A state fades over some dozens of tokens.
        log_rate, dt_bias = self._normal(shape.heads) / 2 - 1, self._normal(shape.gates) / 2 - 2
        weights = RecurrentLayer(shape, self._normal(CONV_WIDTH, channels) / 2, log_rate, dt_bias)
        inputs = Inputs(*(self._normal(tokens, n) for n in (channels, shape.gates, shape.heads)))
        states = self._normal(len(self.trees), shape.heads, shape.size, shape.size) / 8
        return StateLayer(weights, inputs, self._windows(), states * self._cached.view(-1, 1, 1, 1))

    def _windows(self) -> Tensor:
        windows = self._normal(len(self.trees), CONV_WIDTH - 1, sum(self.shape.widths))
        return windows * self._cached.view(-1, 1, 1)

    def _normal(self, *shape: int) -> Tensor:
        """Numbers that both of the 16-bit types hold."""
        return (torch.randn(shape, generator=self._random) * 32).round().clamp(-255, 255) / 32
