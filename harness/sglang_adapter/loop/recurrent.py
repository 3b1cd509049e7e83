"""The toy target's recurrent layer, as SGLang's GDN, KDA or Mamba2 layer."""

import importlib
import math
from typing import Any

import torch
from torch import Tensor, nn

from specdiff.cases.case import Case
from specdiff.cases.states import state_size
from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.sglang_adapter.loop.attention import marks_of
from specdiff.reference import toy_state
from specdiff.reference.toy_models import CHANNELS, digest_of_counts
from specdiff.reference.toy_state import STORED, UNIT

LAYER_ID = 0
_NO_DECAY = -40.0  # the logarithm of the rate of decay


class Recurrent(nn.Module):
    """Its weights are no parameters, which the loader would fill with noise."""

    gain: float  # the output for one mark

    def __init__(self, case: Case) -> None:
        super().__init__()
        self.attn: Any = None  # SGLang's layer, where a prefill graph must know of it
        self._dtype, self._size = getattr(torch, case.dtype), state_size(case)

    def seen(self, output: Tensor) -> Tensor:
        counts = output.reshape(-1, self._size)[:, :CHANNELS].float() / self.gain
        return digest_of_counts(counts.nan_to_num(0, 0, 0).round())

    def _conv_weights(self, *delayed: bool) -> Tensor:
        parts = [toy_state.taps(self._size, delayed=part) for part in delayed]
        return torch.cat(parts, 1).T.contiguous().to(self._dtype)

    @as_kernel
    def _projected(self, keys: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return toy_state.projections(marks_of(keys, self._dtype), positions, self._size)


class DeltaRule(Recurrent):
    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self._kda, size = case.state == "kda", self._size
        self.gain, self._gates = STORED / size, size if self._kda else 1
        layers = importlib.import_module("sglang.srt.layers.radix_linear_attention")
        weights = self._conv_weights(False, False, True)
        self.attn = layers.RadixLinearAttention(
            *(LAYER_ID, 1, 1, 1, size, size, size),
            conv_weights=weights.float() if self._kda else weights,
            A_log=torch.full((1, 1, 1, 1) if self._kda else (1,), _NO_DECAY, dtype=torch.float32),
            dt_bias=torch.zeros(self._gates, dtype=torch.float32),
        )

    def forward(self, keys: Tensor, positions: Tensor, batch: Any) -> Tensor:
        qkv = torch.cat(self._projected(keys, positions), 1)
        a, b = (
            qkv.new_zeros(len(qkv), self._gates),
            qkv.new_full((len(qkv), 1), toy_state.BETA_LOGIT),
        )
        if self._kda:  # In the shapes that Kimi Linear passes.
            mode = batch.logical_forward_mode
            a, b = a if mode.is_decode() or mode.is_target_verify() else a[None, :, None], b[None]
        output: Tensor = self.attn(batch, mixed_qkv=qkv, a=a, b=b)
        return output


class Mamba2(Recurrent):
    """SGLang's own mixer, without its projections and its norm."""

    gain = STORED * UNIT

    def __init__(self, case: Case, config: Any) -> None:
        super().__init__(case)
        mixers = importlib.import_module("sglang.srt.layers.attention.mamba.mamba")
        mixer = mixers.MambaMixer2(config.mamba2_cache_params, self._size, False, False)
        mixer.in_proj.forward = mixer.out_proj.forward = lambda rows: (rows, None)
        mixer.norm.forward = lambda rows, gate: rows
        mixer.conv1d.weight.data = self._conv_weights(True, False, False)[:, None]
        mixer.A.data.fill_(-math.exp(_NO_DECAY))
        mixer.D.data.zero_()
        bias = math.log(math.expm1(toy_state.MAMBA2_DT))
        mixer.dt_bias.data = torch.full((1,), bias, dtype=torch.float32)
        self._mixer = (mixer,)  # In a tuple, where the loader does not find it.

    def forward(self, keys: Tensor, positions: Tensor, batch: Any) -> Tensor:
        c, b, x = self._projected(keys, positions)
        gate, dt = torch.zeros_like(x), x.new_zeros(len(x), 1)
        context = importlib.import_module("sglang.srt.model_executor.forward_context")
        output: Tensor = context.get_attn_backend().linear_attn_backend.forward(
            mixer=self._mixer[0],
            layer_id=LAYER_ID,
            hidden_states=torch.cat([gate, x, b, c, dt], 1),
            output=None,
            forward_batch=batch,
            use_triton_causal_conv=True,
        )
        return output


def recurrent_layer(case: Case, config: Any) -> Recurrent | None:
    if not case.recurrent:
        return None
    return Mamba2(case, config) if case.state == "mamba2" else DeltaRule(case)
