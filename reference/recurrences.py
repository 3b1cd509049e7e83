"""The recurrent layers, token by token, over a chain or a tree.

`parents[i]` is the token that token `i` continues, or PREFIX for the cached state. Each function
gives every token's output, and the state after every token.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from specdiff.reference.tokens import PREFIX

Step = Callable[[Tensor, int], tuple[Tensor, Tensor]]  # from a state and a token to the next state


def _along(parents: Sequence[int], cached: Tensor, step: Step) -> tuple[Tensor, Tensor]:
    outputs: list[Tensor] = []
    states: list[Tensor] = []
    for token, parent in enumerate(parents):
        output, state = step(cached if parent == PREFIX else states[parent], token)
        outputs.append(output)
        states.append(state)
    return torch.stack(outputs), torch.stack(states)


def causal_convolution(
    x: Tensor, weight: Tensor, window: Tensor, parents: Sequence[int]
) -> tuple[Tensor, Tensor]:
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
) -> tuple[Tensor, Tensor]:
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
) -> tuple[Tensor, Tensor]:
    """x: [tokens, heads, V]. b, c: [tokens, heads, K]. dt: [tokens, heads]. a: [heads].

    state: [heads, V, K]. The output is without the skip connection.
    """

    def step(state: Tensor, token: int) -> tuple[Tensor, Tensor]:
        kept = state * (dt[token] * a).exp()[:, None, None]
        state = kept + (dt[token, :, None] * x[token])[..., None] * b[token, :, None]
        return (state @ c[token, ..., None])[..., 0], state

    return _along(parents, state, step)
