"""Runs a case only so that it compiles its kernels, in a worker that judges nothing.

SGLang's own call then picks the variant. The small kernels on the way are stepped over, so that
each is compiled by a rehearsal of its own, on another core.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import torch

from specdiff.harness.backends import compiled
from specdiff.harness.hooks import setting
from specdiff.harness.kernels import small
from specdiff.harness.names import MissingName, Name

_KERNELS = "sglang.kernels.ops"
# Where each is looked up when it is called, and what a rehearsal of another kernel gets instead.
_HELPERS: dict[str, tuple[str, Callable[..., object]]] = {
    compiled.STORE: ("sglang.srt.mem_cache.memory_pool", lambda *sizes: False),
    compiled.MLA_STORE: (f"{_KERNELS}.kvcache.set_mla_kv_buffer", lambda *sizes: False),
    compiled.FP8_STORE: (f"{_KERNELS}.kvcache.fused_fp8_qkv_kv_cache", lambda q, **_: None),
    compiled.POSITIONS: (f"{_KERNELS}.attention.clamp_position", small.clamp_position),
}


def _builder(place: str, *args: object, **kwargs: object) -> Callable[[], object]:
    return lambda: Name(f"{_KERNELS}.{place}")(*args, **kwargs)


_PLAN = "kv_canary.plan.entries_kernel:_jit_plan_entries_module"
_BUILDERS: dict[str, Callable[[], object]] = {
    compiled.FIELD_COPY: _builder("memory.small_field_copy:_jit_small_field_copy_module"),
    compiled.ARGMAX: _builder("sampling.argmax_jit:_jit_argmax_module", torch.float32),
    compiled.TREE: _builder("speculative.tree:_jit_tree_module"),
    compiled.CORPUS: _builder("speculative.ngram_corpus:get_ngram_corpus_cls"),
    compiled.COUNTS: _builder("sampling.penalty_counts:_jit_penalty_counts_module"),
    compiled.PENALTIES: _builder(
        "sampling.verify_penalties:_jit_verify_penalties_module", torch.float32
    ),
    compiled.CANARY[0]: _builder("kv_canary.write:_jit_canary_write_module"),
    compiled.CANARY[1]: _builder("kv_canary.verify:_jit_canary_verify_module", False),
    compiled.CANARY[2]: _builder(_PLAN, False, False),
    compiled.CANARY[3]: _builder(_PLAN, True, False),
    compiled.ACTIVATION: _builder(
        "activation.activation:activation_module", torch.bfloat16, fast_math=True
    ),
    compiled.ROTARY: _builder("attention.rope:_jit_rotary_embedding_module"),
    compiled.ROPE_STORE: _builder("attention.rope:_jit_rope_scale_store_module"),
    compiled.SAMPLING: lambda: Name("flashinfer.sampling:get_sampling_module")(),
    compiled.TOP_K: lambda: Name("flashinfer.topk:get_topk_module")(),
}


class _Compiled(BaseException):
    """Ends a rehearsal. SGLang catches no BaseException."""


def rehearse(kind: str, run: Callable[[], object]) -> None:
    """Calls `run` until the kernel of this kind has been compiled."""
    if kind in _BUILDERS:
        with suppress(MissingName):
            _BUILDERS[kind]()
        return
    with ExitStack() as stack:
        stack.enter_context(suppress(_Compiled))
        for name, (home, stand_in) in _HELPERS.items():
            with suppress(MissingName):  # A worker then compiles it as it runs the case.
                real = (helper := Name(f"{home}:{name}")).get()
                stack.enter_context(setting(helper, _then_stop(real) if name == kind else stand_in))
        run()
        if kind in _HELPERS:
            raise LookupError(f"the case never called {kind}")


def _then_stop(kernel: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: object, **kwargs: object) -> None:
        kernel(*args, **kwargs)
        raise _Compiled

    return call
