"""The recurrent layers, token by token, over a chain or a tree.

`parents[i]` is the token that token `i` continues, or PREFIX for the cached state. Each recurrence
gives every token's output, and the state after every token.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from specdiff.reference.tokens import PREFIX

Step = Callable[[Tensor, int], tuple[Tensor, Tensor]]  # from a state and a token to the next state
Course = tuple[Tensor, list[Tensor]]


def _along(parents: Sequence[int], cached: Tensor, step: Step) -> Course:
    outputs: list[Tensor] = []
    states: list[Tensor] = []
    for token, parent in enumerate(parents):
        output, state = step(cached if parent == PREFIX else states[parent], token)
        outputs.append(output)
        states.append(state)
    return torch.stack(outputs), states


def causal_convolution(x: Tensor, weight: Tensor, window: Tensor, parents: Sequence[int]) -> Course:
    """x: [tokens, channels]. weight: [width, channels] and window: [width - 1, channels], oldest
    first. The output has passed through SiLU."""

    def step(window: Tensor, token: int) -> tuple[Tensor, Tensor]:
        inputs = torch.cat([window, x[token, None]])
        return functional.silu((inputs * weight).sum(0)), inputs[1:]

    return _along(parents, window, step)


def delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    decay: Tensor,
    beta: Tensor,
    state: Tensor,
    parents: Sequence[int],
) -> Course:
    """GDN and KDA. q, k: [tokens, heads, K]. v: [tokens, heads, V]. state: [heads, V, K].

    beta: [tokens, heads]. decay: [tokens, heads, 1] in GDN, and [tokens, heads, K] in KDA.
    """
    q, k = functional.normalize(q, dim=-1) / q.shape[-1] ** 0.5, functional.normalize(k, dim=-1)

    def step(state: Tensor, token: int) -> tuple[Tensor, Tensor]:
        state = state * decay[token, :, None]
        error = v[token] - (state @ k[token, ..., None])[..., 0]
        state = state + (beta[token, :, None] * error)[..., None] * k[token, :, None]
        return (state @ q[token, ..., None])[..., 0], state

    return _along(parents, state, step)


def mamba2(
    x: Tensor, b: Tensor, c: Tensor, dt: Tensor, a: Tensor, state: Tensor, parents: Sequence[int]
) -> Course:
    """x: [tokens, heads, V]. b, c: [tokens, heads, K]. dt: [tokens, heads]. a: [heads].

    state: [heads, V, K]. The output is without the skip connection.
    """

    def step(state: Tensor, token: int) -> tuple[Tensor, Tensor]:
        kept = state * (dt[token] * a).exp()[:, None, None]
        state = kept + (dt[token, :, None] * x[token])[..., None] * b[token, :, None]
        return (state @ c[token, ..., None])[..., 0], state

    return _along(parents, state, step)


class Shape(NamedTuple):
    """A recurrent layer's sizes. In Mamba2, Q is C, K is B, V is x, and a key head is a group."""

    kind: str
    key_heads: int
    heads: int
    size: int  # of a head, for K and V alike

    @property
    def widths(self) -> list[int]:
        """The channels of Q, K and V."""
        return [self.size * heads for heads in (self.key_heads, self.key_heads, self.heads)]

    @property
    def gates(self) -> int:
        return self.heads * (self.size if self.kind == "kda" else 1)


class Inputs(NamedTuple):
    qkv: Tensor  # [tokens, channels]
    a: Tensor  # [tokens, gates]: the time step, before its bias and softplus
    b: Tensor  # [tokens, heads]: the delta rule's beta, as a logit


@dataclass(frozen=True)
class RecurrentLayer:
    """A convolution and then a recurrence, with their weights."""

    shape: Shape
    taps: Tensor  # [width, channels], oldest first
    log_rate: Tensor  # [heads]: the logarithm of the rate of decay
    dt_bias: Tensor  # [gates]

    def run(
        self, inputs: Inputs, window: Tensor, state: Tensor, parents: Sequence[int]
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """The outputs, and the window and the state after each token. In float64, on the CPU."""
        given = (*inputs, window, state, self.taps, self.log_rate, self.dt_bias)
        x, a, b, window, state, taps, log_rate, dt_bias = (t.cpu().double() for t in given)
        shape = self.shape
        convolved, windows = causal_convolution(x, taps, window, parents)
        parts = (part.unflatten(1, (-1, shape.size)) for part in convolved.split(shape.widths, 1))
        q, k, v = (part.repeat_interleave(shape.heads // part.shape[1], 1) for part in parts)
        dt, rate = functional.softplus(a + dt_bias), -log_rate.exp()
        if shape.kind == "mamba2":
            outputs, states = mamba2(v, k, q, dt, rate, state, parents)
        else:
            decay = (rate[:, None] * dt.unflatten(1, (shape.heads, -1))).exp()
            outputs, states = delta_rule(q, k, v, decay, b.sigmoid(), state, parents)
        return outputs, windows, states
