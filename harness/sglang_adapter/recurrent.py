"""SGLang's GDN, KDA and Mamba2 layers, with given weights and no projections."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from specdiff.harness.faults import Stub
from specdiff.harness.hooks import replace_on, setting
from specdiff.harness.names import Name
from specdiff.reference.recurrences import Inputs, RecurrentLayer, Shape
from specdiff.reference.toy_state import CONV_WIDTH

# SGLang goes by a hybrid's name, so a toy takes a real one's.
HYBRIDS = {
    "gdn": "Qwen3NextForCausalLM",
    "mamba2": "NemotronHForCausalLM",
    "kda": "KimiLinearForCausalLM",
}
MAMBA2_CHUNK = 16
NEMOTRON, _EXECUTOR = "sglang.srt.models.nemotron_h", "sglang.srt.model_executor"
_IN_A_PREFILL_GRAPH = Name(
    f"{_EXECUTOR}.runner_backend_utils.breakable_cuda_graph.context:is_in_breakable_cuda_graph"
)
_MIX = Name(f"{NEMOTRON}:NemotronHMambaDecoderLayer._forward_mamba")
_MIX_OUTSIDE_THE_GRAPH = Name(f"{NEMOTRON}:breakable_nemotron_mamba2_with_output")
_LAYER = Name("sglang.srt.layers.radix_linear_attention:RadixLinearAttention")
_MIXER = Name("sglang.srt.layers.attention.mamba.mamba:MambaMixer2")
ATTENTION_BACKEND = Name(f"{_EXECUTOR}.forward_context:get_attn_backend")
# On Hopper, SGLang would give some shapes to FlashInfer.
TRITON_KERNELS = {f"linear_attn_{phase}_backend": "triton" for phase in ("prefill", "decode")}


def hybrid_config(shape: Shape) -> dict[str, Any]:
    """A recurrent layer and then an attention layer, in the words of a real model's config."""
    own: dict[str, dict[str, object]] = {
        "gdn": {
            "model_type": "qwen3_next",
            "full_attention_interval": 2,
            "linear_num_key_heads": shape.key_heads,
            "linear_num_value_heads": shape.heads,
            **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), shape.size),
        },
        "mamba2": {
            "model_type": "nemotron_h",
            "layers_block_type": ["mamba", "attention"],
            "mamba_chunk_size": MAMBA2_CHUNK,
            "mamba_num_heads": shape.heads,
            **dict.fromkeys(("mamba_n_groups", "n_groups"), shape.key_heads),
            **dict.fromkeys(("mamba_head_dim", "ssm_state_size"), shape.size),
        },
        "kda": {
            "model_type": "kimi_linear",
            "linear_attn_config": {"kda_layers": [1], "full_attn_layers": [2]}
            | {"num_heads": shape.heads, "head_dim": shape.size}
            | {"short_conv_kernel_size": CONV_WIDTH},
        },
    }
    return {"architectures": [HYBRIDS[shape.kind]], "num_hidden_layers": 2, **own[shape.kind]}


def _as_mamba2(shape: Shape, channels: Tensor) -> Tensor:
    """Its channels are x, B and C, which stand for V, K and Q."""
    return torch.cat(channels.split(shape.widths, -1)[::-1], -1)


def windows_in(shape: Shape, cache: Any) -> Tensor:
    """A copy of a layer's pool of windows: [slots, width - 1, channels], as Q, K and V."""
    windows: Tensor = cache.conv[0] if shape.kind == "kda" else cache.conv[0].mT
    if shape.kind == "mamba2":
        return torch.cat(windows.split(shape.widths[::-1], -1)[::-1], -1)
    return windows.clone()


def store_windows(shape: Shape, cache: Any, slots: Tensor, windows: Tensor) -> None:
    windows = _as_mamba2(shape, windows) if shape.kind == "mamba2" else windows
    cache.conv[0][slots] = (windows if shape.kind == "kda" else windows.mT).to(cache.conv[0])


class Recurrent:
    """It is no module, whose parameters a loader would fill with noise."""

    def __init__(
        self, weights: RecurrentLayer, layer_id: int, config: Any, dtype: torch.dtype, device: str
    ) -> None:
        self._shape, self._layer_id = weights.shape, layer_id
        self.attn: Any  # SGLang's layer, where a prefill graph must know of it
        given = (weights.taps, weights.log_rate, weights.dt_bias)
        taps, log_rate, dt_bias = (tensor.to(device, torch.float32) for tensor in given)
        self.forward: Callable[[Inputs, Any], Tensor] = self._delta_rule
        if self._shape.kind == "mamba2":
            self._mixer, self.forward = _bare_mixer(config, self._shape), self._mamba2
            taps = _as_mamba2(self._shape, taps).T.contiguous()
            self._mixer.conv1d.weight.data = taps[:, None].to(dtype)
            self._mixer.A.data, self._mixer.dt_bias.data = -log_rate.exp(), dt_bias
            self._mixer.D.data = torch.zeros_like(dt_bias, dtype=dtype)
            self.attn = Stub(layer_id=layer_id)
            return
        kind, key_heads, heads, size = self._shape
        self.attn = _LAYER(
            *(layer_id, key_heads, key_heads, heads, size, size, size),
            conv_weights=taps.T.contiguous().to(torch.float32 if kind == "kda" else dtype),
            A_log=log_rate.view(1, 1, -1, 1) if kind == "kda" else log_rate,
            dt_bias=dt_bias,
        )

    def _delta_rule(self, inputs: Inputs, batch: Any) -> Tensor:
        qkv, a, b = inputs
        if self._shape.kind == "kda":  # In the shapes that Kimi Linear passes.
            mode, b = batch.logical_forward_mode, b[None]
            if not (mode.is_decode() or mode.is_target_verify()):
                a = a.view(1, len(a), self._shape.heads, self._shape.size)
        output: Tensor = self.attn(batch, mixed_qkv=qkv, a=a, b=b)
        return output

    def _mamba2(self, inputs: Inputs, batch: Any) -> Tensor:
        gate = inputs.qkv.new_zeros(len(inputs.qkv), self._shape.widths[2])
        if batch.forward_mode.is_idle():  # Nemotron-H leaves its mixer out, too.
            return gate
        rows = torch.cat([gate, _as_mamba2(self._shape, inputs.qkv), inputs.a], 1)
        if not _IN_A_PREFILL_GRAPH():
            return self._mix(rows, batch)
        # As in Nemotron-H, the graph breaks around the mixer.
        setting(_MIX, self._mix, on=self.attn)
        _MIX_OUTSIDE_THE_GRAPH(rows, output := gate.clone(), self._layer_id)
        return output

    def _mix(self, rows: Tensor, batch: Any) -> Tensor:
        output: Tensor = ATTENTION_BACKEND().linear_attn_backend.forward(
            mixer=self._mixer,
            layer_id=self._layer_id,
            hidden_states=rows,
            output=None,
            forward_batch=batch,
            use_triton_causal_conv=True,
        )
        return output


def _bare_mixer(config: Any, shape: Shape) -> Any:
    """SGLang's own mixer, without its projections and its norm."""
    mixer = _MIXER(config.mamba2_cache_params, 1, False, False, config.n_groups)
    for projection in (mixer.in_proj, mixer.out_proj):
        replace_on(projection, forward=lambda rows: (rows, None))
    replace_on(mixer.norm, forward=lambda rows, gate: rows)
    return mixer
