"""Runs a case only so that it compiles its kernels, in a worker that judges nothing.

SGLang's own call then picks the variant. The small kernels on the way are stepped over, so that
each is compiled by a rehearsal of its own, on another core.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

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


class _Compiled(BaseException):
    """Ends a rehearsal. SGLang catches no BaseException."""


def rehearse(kind: str, run: Callable[[], object]) -> None:
    """Calls `run` until the kernel of this kind has been compiled."""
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
