"""The toy target's recurrent layer."""

from typing import Any

import torch
from torch import Tensor

from specdiff.cases.case import Case
from specdiff.cases.features.states import state_size
from specdiff.harness.device.graphs import as_pure_kernel
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.states import split_mamba2_on_a_cpu
from specdiff.harness.sglang_adapter.loop.attention import marks_of
from specdiff.harness.sglang_adapter.recurrent import Recurrent
from specdiff.reference import toy_state
from specdiff.reference.recurrences import Inputs, Shape
from specdiff.reference.toy_models import CHANNELS, digest_of_counts

LAYER_ID = 0


def toy_shape(case: Case) -> Shape:
    return Shape(case.state, 1, 1, state_size(case))


class ToyState:
    def __init__(self, case: Case, config: Any) -> None:
        self._dtype, self._shape = getattr(torch, case.dtype), toy_shape(case)
        if case.state == "mamba2" and case.prefill_graph and current.history.device == "cpu":
            split_mamba2_on_a_cpu()
        weights = toy_state.exact_layer(self._shape, delays=True)
        self.layer = Recurrent(weights, LAYER_ID, config, self._dtype, str(weights.taps.device))

    def __call__(self, keys: Tensor, positions: Tensor, batch: Any) -> Tensor:
        return self.layer.forward(Inputs(*self._inputs(keys, positions)), batch)

    def seen(self, output: Tensor) -> Tensor:
        counts = output.reshape(-1, self._shape.size)[:, :CHANNELS].float()
        counts = counts / toy_state.output_of_a_mark(self._shape)
        return digest_of_counts(counts.nan_to_num(0, 0, 0).round())

    @as_pure_kernel
    def _inputs(self, keys: Tensor, positions: Tensor) -> tuple[Tensor, ...]:
        return tuple(toy_state.exact_inputs(self._shape, marks_of(keys, self._dtype), positions))
