"""Checks that the error against float64 is at most a small multiple of plain torch's."""

import numpy as np
import torch
from torch import Tensor

from specdiff.harness.faults import Violation
from specdiff.harness.kernels.launch import TANH_ERROR
from specdiff.harness.observation import Observation
from specdiff.harness.oracles.attention.groups import Group
from specdiff.harness.workload import Layer, Workload
from specdiff.reference.attention import attention

# flash-attention's own tests allow these multiples.
MAX_FACTOR, MEAN_FACTOR = 2.0, 1.5


def measure_errors(workload: Workload, observation: Observation, groups: list[Group]) -> Tensor:
    """What `_measure` gives, for each kind of layer and all queries. Stays on the device."""
    by_kind = []
    for kind in workload.kinds:
        layer, output = workload.layers[kind.numeric], observation.outputs[kind.numeric]
        by_kind.append(torch.cat([_measure(workload, layer, g, output) for g in groups], -1))
    return torch.stack(by_kind)


@np.errstate(all="ignore")
def judge_errors(workload: Workload, measured: Tensor) -> float:
    """Returns the headroom, given `measure_errors` on the host."""
    # Requests are judged apart: a short one's large outputs would hide a long one's errors.
    own = [measured.numpy()[..., sequence.queries] for sequence in workload.sequences]
    largest = np.stack([part[:, 0].max(-1) for part in own], -1)
    mean = np.stack([part[:, 1].mean(-1) for part in own], -1)
    errors = np.stack([largest[:, 0], mean[:, 0]], -1)
    largest_bound = MAX_FACTOR * largest[:, 1] + largest[:, 2]
    bounds = np.stack([largest_bound, MEAN_FACTOR * mean[:, 1] + mean[:, 2] / 2], -1)
    used = np.nan_to_num(errors / bounds.clip(min=np.finfo(np.float64).tiny), nan=np.inf)
    if (most := float(used.max())) <= 1:
        return 1 - most
    kind, request, statistic = np.argwhere(used == most)[0].tolist()
    key = workload.sequences[request].tokens.prefix + int(own[request][kind, 0, 0].argmax())
    raise Violation(
        "numeric",
        "wrong output",
        f"request {request}'s {('largest', 'mean')[statistic]} error of"
        f" {errors[kind, request, statistic]:.3g} is {most:.3g} times what is allowed;"
        f" {workload.name(request, key)} is furthest off",
        excess=most,
    )


def _measure(workload: Workload, layer: Layer, group: Group, output: Tensor) -> Tensor:
    """Errors, as [largest or mean, the backend's or plain torch's or one rounding's, queries]."""
    k, v = (part.index_select(0, group.keys) for part in (layer.k, layer.v))
    inputs = (layer.q[group.queries], k, v)
    exact = attention(*inputs, group.masks(layer.reach), layer.scoring)
    masks, dtype = group.masks(layer.reach), workload.dtype
    plain = attention(*inputs, masks, layer.scoring, dtype=dtype, weight_dtype=workload.kv_dtype)
    # On a few outputs plain torch can be exact by luck, so one rounding is always allowed.
    step = torch.finfo(workload.kv_dtype).eps + layer.scoring.softcap * TANH_ERROR
    errors = torch.stack([output[group.queries] - exact, plain - exact, step * exact])
    errors = errors.flatten(2).abs_()
    return torch.stack([errors.amax(2), errors.mean(2)])
