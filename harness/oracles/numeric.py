"""The error against float64 may be a small multiple of plain torch's own error."""

import torch
from torch import Tensor

from specdiff.harness.faults import Violation
from specdiff.harness.kernels.launch import TANH_ERROR
from specdiff.harness.observation import Observation
from specdiff.harness.workload import Layer, Sequence, Workload
from specdiff.reference.attention import attention

# flash-attention's own tests allow these multiples.
MAX_FACTOR, MEAN_FACTOR = 2.0, 1.5


def check_numeric(workload: Workload, observation: Observation) -> float:
    """Returns the headroom: the share of the tightest bound that was left unused."""
    subjects = [
        (kind.numeric, request)
        for kind in workload.kinds
        for request in range(len(workload.sequences))
    ]
    measured = torch.stack(
        [
            _measure(workload, workload.layers[i], workload.sequences[r], observation.outputs[i])
            for i, r in subjects
        ]
    ).cpu()
    errors, bounds = measured[:, :2], measured[:, 2:4]
    used = (errors / bounds.clamp_min(torch.finfo(torch.float64).tiny)).nan_to_num(nan=torch.inf)
    worst, statistic = divmod(int(used.argmax()), 2)
    if used[worst, statistic] <= 1:
        return 1 - float(used[worst, statistic])
    request = subjects[worst][1]
    key = workload.sequences[request].tokens.prefix + int(measured[worst, 4])
    raise Violation(
        "numeric",
        "wrong output",
        f"request {request}'s {('largest', 'mean')[statistic]} error of"
        f" {errors[worst, statistic]:.3g} is {used[worst, statistic]:.3g} times what is allowed;"
        f" {workload.name(request, key)} is furthest off",
    )


def _measure(workload: Workload, layer: Layer, sequence: Sequence, output: Tensor) -> Tensor:
    """The largest and mean error, their bounds, and the worst query.

    Requests are judged apart: a short one's large outputs would hide a long one's errors.
    """
    inputs = (layer.q[sequence.queries], layer.k[sequence.keys], layer.v[sequence.keys])
    problem = (*inputs, sequence.tokens, layer.reach, layer.scoring)
    exact = attention(*problem)
    plain = attention(*problem, dtype=workload.dtype, weight_dtype=workload.kv_dtype)
    error, baseline = (output[sequence.queries] - exact).abs(), (plain - exact).abs()
    # On a few outputs plain torch can be exact by luck, so one rounding is always allowed.
    step = torch.finfo(workload.kv_dtype).eps + layer.scoring.softcap * TANH_ERROR
    rounding = step * exact.abs()
    return torch.stack(
        [
            error.max(),
            error.mean(),
            MAX_FACTOR * baseline.max() + rounding.max(),
            MEAN_FACTOR * baseline.mean() + rounding.mean() / 2,
            error.flatten(1).amax(1).argmax(),
        ]
    )
