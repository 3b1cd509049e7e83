"""Recurrent layers, and their options."""

import inspect
from contextlib import nullcontext
from functools import cache
from typing import Any

import torch

from specdiff.cases.case import Case
from specdiff.cases.features.states import checkpoint_flags
from specdiff.harness.device.streams.placement import Placement
from specdiff.harness.hooks import (
    Function,
    add_global,
    patch_library,
    replace,
    returning,
    setting,
    wrap,
)
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.record import Adapter, seen_if, seen_in
from specdiff.harness.sglang_adapter.recurrent import NEMOTRON, TRITON_KERNELS

_LINEAR = "sglang.srt.layers.attention.linear"
_FUSED_KERNEL = "sglang.kernels.ops.attention.linear.fused_kda_conv_recurrent_verify"
_HYBRID = "sglang.srt.layers.attention.hybrid_linear_attn_backend"
_CHUNKS = Name("sglang.kernels.ops.attention.fla.chunk_delta_h:chunk_gated_delta_rule_fwd_h")
_MAMBA2_SPLIT = Name(f"{NEMOTRON}:nemotron_mamba2_with_output")
_DISPATCHERS = (
    f"{_LINEAR}.gdn_backend:GDNKernelDispatcher",
    f"{_LINEAR}.kda_backend:KDAKernelDispatcher",
)
_KDA = f"{_LINEAR}.kda_backend:KDAAttnBackend"
_FUSED_VERIFY = Name(f"{_KDA}._fused_chain_verify_fn")


class _Index(int):
    """A kernel's loop variable, which the interpreter would make a plain int."""

    def to(self, dtype: object) -> int:
        return self


def _prepare() -> None:
    patch_library(torch.cpu, device=nullcontext)  # The kernels' wrappers select their tensors' GPU.
    pin = torch.Tensor.pin_memory

    def pin_memory(tensor: torch.Tensor) -> torch.Tensor:
        return pin(tensor) if Placement.active else tensor

    patch_library(torch.Tensor, pin_memory=pin_memory)
    add_global(_CHUNKS, "range", lambda *bounds: map(_Index, range(*bounds)))


@cache
def split_mamba2_on_a_cpu() -> None:
    """SGLang registers the operator at which a prefill graph breaks only for a GPU."""
    split = inspect.unwrap(_MAMBA2_SPLIT.get())
    torch.library.impl(f"sglang::{split.__name__}", "CPU", split)


def _flags(case: Case) -> dict[str, object]:
    return {
        **TRITON_KERNELS,
        **checkpoint_flags(case),
        # SGLang wants five for each request. So few more that checkpoints are evicted.
        "max_mamba_cache_size": 5 * case.attn_dp * case.most_running + case.seed % 2,
    }


@wrap(f"{_KDA}.__init__")
def _watching_the_fused_verify(start: Function, backend: Any, *args: Any, **kwargs: Any) -> None:
    start(backend, *args, **kwargs)
    kernel = getattr(backend, _FUSED_VERIFY.attribute)

    def noting(**arguments: object) -> object:
        current.saw("fused_kda_verify")
        return kernel(**arguments)

    setting(_FUSED_VERIFY, kernel and noting, on=backend)


@wrap(f"{_LINEAR}.utils:select_verify_intermediate_state_indices", everywhere=True)
def _watching_the_rows(select: Function, default_indices: Any, *args: Any, **kwargs: Any) -> Any:
    if (rows := select(default_indices, *args, **kwargs)) is not default_indices:
        current.saw("stable_rows")
    return rows


def _with_a_ring(*args: object, replayssm_write_pos: object = None, **kwargs: object) -> bool:
    return replayssm_write_pos is not None


def _rows(scheduler: Any) -> Any:
    return scheduler.req_to_token_pool


ADAPTERS = {
    "state": Adapter(
        emulated=[
            returning(
                "sglang.srt.arg_groups.mamba_hook:_platform_supports_mamba_cache_extra_buffer", True
            ),
            # It would compare the device's name. Every pool here has state slots.
            replace(
                f"{_HYBRID}:MambaAttnBackendBase._fused_state_indices_ok",
                property(lambda backend: True, lambda backend, value: None),
            ),
        ],
        prepare=_prepare,
        flags=_flags,
        # Only the radix tree in Python lets its checkpoints be listed with their prefixes.
        variables=lambda case: {"SGLANG_UNIFIED_RADIX_TREE_CORE_BACKEND": "python"},
        in_passes=True,
    ),
    "no_buffer": Adapter(
        hooks=[seen_if("no_buffer", lambda s: not _rows(s).enable_mamba_extra_buffer)]
    ),
    "lazy_buffer": Adapter(
        hooks=[seen_if("lazy_buffer", lambda s: _rows(s).enable_mamba_extra_buffer_lazy)]
    ),
    "replay_ssm": Adapter(
        hooks=[seen_if("replay_ssm", lambda s: _rows(s).mamba_pool.enable_linear_replayssm_spec)]
    ),
    "checked_slots": Adapter(
        hooks=[
            # SGLang has read its variable at import.
            replace(f"{_HYBRID}:_validate_mamba_replay_state_indices", True),
            seen_in("checked_slots", f"{_HYBRID}:validate_replay_state_indices_cpu"),
        ],
        in_passes=True,
    ),
    "unpacked_decode": Adapter(
        hooks=[seen_in("unpacked_decode", f"{kind}.decode") for kind in _DISPATCHERS],
        in_passes=True,
    ),
    "decode_ring": Adapter(
        hooks=[seen_in("decode_ring", f"{k}.packed_decode", _with_a_ring) for k in _DISPATCHERS],
        in_passes=True,
    ),
    "stable_rows": Adapter(hooks=[_watching_the_rows], in_passes=True),
    "fused_kda_verify": Adapter(
        hooks=[_watching_the_fused_verify],
        # Its tiles of 4 are tuned for a GPU, and the interpreter runs them one after another.
        emulated=[replace(f"{_FUSED_KERNEL}:KDA_VERIFY_BLOCK_V", 32)],
        in_passes=True,
    ),
}
