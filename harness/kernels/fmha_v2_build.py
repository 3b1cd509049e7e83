"""Has FlashInfer compile only the FMHAv2 kernel that a call needs.

Left alone, it compiles over a hundred for each dtype before the first call: every head size, with
and without ALiBi, a cap, softmax statistics and skipping. The kernel that runs is the same.
"""

import importlib
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any

from specdiff.harness.hooks import patch_library

_LIBRARY = "flashinfer.jit.attention.fmha_v2.fmha_library"
_BUILDER = "flashinfer.jit.attention.modules"
_OTHER_VARIANTS = ("pos_encoding_mode", "save_softmax_stats", "skip_softmax_threshold_scale_factor")


def compiling_on_demand(prefill: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `trtllm_fmha_v2_prefill`."""

    @wraps(prefill)
    def call(qkv: Any, **arguments: Any) -> Any:
        if any(map(arguments.get, _OTHER_VARIANTS)):
            return prefill(qkv, **arguments)
        capped = bool(arguments.get("logits_soft_cap_scale"))
        one_kernel = partial(_module, qkv[0].shape[-1], capped)
        owner = importlib.import_module("flashinfer.prefill")
        with patch_library(owner, get_trtllm_fmha_v2_module=one_kernel):
            return prefill(qkv, **arguments)

    return call


@cache
def _module(head_size: int, capped: bool, layout: str, *dtypes: object) -> Any:
    return build_plan(head_size, capped, layout, *dtypes).build_and_load()


def build_plan(head_size: int, capped: bool, layout: str, *dtypes: object) -> Any:
    """FlashInfer's plan for a module of one kernel, named apart from its full one."""
    library, builder = map(importlib.import_module, (_LIBRARY, _BUILDER))
    is_valid, generate = library.is_kernel_spec_valid, builder.generate_jit_sources

    def is_wanted(spec: Any) -> bool:
        plain = not (spec.alibi or spec.return_softmax_stats or spec.enable_skip_softmax)
        same = (spec.head_size, spec.enable_attn_logit_softcapping) == (head_size, capped)
        return plain and same and is_valid(spec)

    def generate_for_layout(name: str, _: str, *others: object, **options: object) -> Any:
        return generate(name, layout, *others, **options)

    with (
        patch_library(library, is_kernel_spec_valid=is_wanted),
        patch_library(builder, generate_jit_sources=generate_for_layout),
    ):
        # The module takes its name from this argument.
        name = f"{layout}_{head_size}_capped" if capped else f"{layout}_{head_size}"
        return builder.gen_fmha_v2_module(name, *dtypes)
