"""Makes real classes run on a CPU. Their layers take SGLang's own torch code there."""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from specdiff.cases.models.tiny import VOCAB_SIZE
from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.hooks import Function, decorate, patch_library, replace, returning, wrap
from specdiff.harness.names import Name
from specdiff.harness.oracles.model.script import REGEXES
from specdiff.harness.sglang_adapter.loop.grammar import ToyGrammars
from specdiff.reference.choosing import alternating

ACTS_FOR_CODE_UNDER_TEST = True
_LAYERS = "sglang.srt.layers"
_ROPE = f"{_LAYERS}.rotary_embedding"
_GET_ROPE = Name(f"{_ROPE}.factory:get_rope")


@cache
def prepare() -> None:
    """Gives the CPU a product of halves in float32, which routers use, and a cache to empty."""
    torch.library.impl("aten::mm.dtype", "CPU", lambda a, b, dtype: a.to(dtype) @ b.to(dtype))
    torch.library.impl(
        "aten::mm.dtype_out", "CPU", lambda a, b, dtype, out: out.copy_(a.to(dtype) @ b.to(dtype))
    )
    patch_library(torch.cpu, empty_cache=lambda: None)


class _Grammars(ToyGrammars):
    def _language(self, regex: str) -> Any:
        return partial(alternating, REGEXES.index(regex), vocab_size=VOCAB_SIZE)


@wrap("sglang.kernels.fused_op:BaseFusedOp._resolve_forward_method")
def _in_torch(resolve: Function, operation: Any) -> Any:
    if type(operation).__module__.startswith(f"{_LAYERS}.quantization"):
        return operation.forward_cpu
    is_layer = type(operation).__module__.startswith((_LAYERS, "sglang.srt.models"))
    return operation.forward_native if is_layer else resolve(operation)


@as_kernel
def _experts(own: Function, layer: Any, rows: Tensor, routes: Any, settings: Any) -> Any:
    """It branches on the routes, so a graph can replay it only as one operation."""
    if settings.activation != "relu2":  # SGLang's torch code has only experts with a gate.
        return own(layer, rows, routes, settings)
    weights, experts, _ = routes
    inner = torch.einsum("eih,th->tei", layer.w13_weight, rows).relu().square()
    outputs = torch.einsum("ehi,tei->teh", layer.w2_weight, inner)
    chosen = outputs[torch.arange(len(rows))[:, None], experts.long()]
    return (chosen * weights[..., None]).sum(1).to(rows.dtype)


def _clamped_swiglu(input: Tensor, output: Tensor, swiglu_limit: float) -> None:
    gate, up = input.float().clamp(max=swiglu_limit).chunk(2, dim=-1)
    output.copy_(torch.nn.functional.silu(gate) * up.clamp(min=-swiglu_limit))


EMULATED = (
    _in_torch,
    replace(f"{_ROPE}.base:_is_cpu", True),  # Otherwise it imports vLLM.
    replace(f"{_ROPE}.factory:get_rope_cpu", lambda *settings: _GET_ROPE(*settings[:-1])),
    wrap(f"{_LAYERS}.moe.fused_moe_native:moe_forward_native")(_experts),
    returning(f"{_ROPE}.rope_variant:get_device", "cpu"),
    # Only a fused rope writes keys.
    replace(f"{_LAYERS}.attention.fused_set_kv_buffer:_is_cuda", False),
    replace("sglang.srt.models.ernie4:_is_cpu", True),  # Only a kernel takes its bias in 2D.
    replace("sglang.srt.models.deepseek_v2:silu_and_mul_clamp", _clamped_swiglu),
    decorate(
        "sglang.srt.constrained.base_grammar_backend:GRAMMAR_BACKEND_REGISTRY",
        lambda backends: backends | {"none": _Grammars},
    ),
)
