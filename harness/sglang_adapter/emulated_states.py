"""What recurrent layers need to take a GPU's paths on a CPU."""

import importlib
import inspect
from contextlib import nullcontext
from functools import cache

import torch

from specdiff.harness.sglang_adapter import releases


class _Index(int):
    """A kernel's loop variable, which the interpreter would make a plain int."""

    def to(self, dtype: object) -> int:
        return self


@cache
def emulate_states() -> None:
    releases.replace("_platform_supports_mamba_cache_extra_buffer", lambda: True)
    vars(torch.cpu).update(device=nullcontext)  # The kernels' wrappers select their tensors' GPU.
    chunks = importlib.import_module("sglang.kernels.ops.attention.fla.chunk_delta_h")
    vars(chunks).update(range=lambda *bounds: map(_Index, range(*bounds)))
    torch.Tensor.pin_memory = lambda tensor: tensor  # type: ignore[method-assign, misc, assignment]
    hybrids = importlib.import_module("sglang.srt.layers.attention.hybrid_linear_attn_backend")
    # It would compare the device's name. Every pool here has state slots.
    fused = property(lambda backend: True, lambda backend, value: None)
    setattr(hybrids.MambaAttnBackendBase, releases.spelling("_fused_state_indices_ok"), fused)


@cache
def emulate_mamba2_prefill_graphs() -> None:
    """SGLang registers the operator at which the graph breaks only for a GPU."""
    model = importlib.import_module("sglang.srt.models.nemotron_h")
    split = inspect.unwrap(model.nemotron_mamba2_with_output)
    torch.library.impl(f"sglang::{split.__name__}", "CPU", split)
