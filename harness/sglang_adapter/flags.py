"""Publishes a deployment's flags, which SGLang keeps process-wide."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import msgspec
from sglang.srt import server_args as arguments
from sglang.srt.dllm.config import DllmConfig

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.algorithms.eagle import EAGLE
from specdiff.cases.case import Case
from specdiff.cases.features import flags_of, variables_of
from specdiff.harness.backends.markers import SourceMarker
from specdiff.harness.backends.record import Backend
from specdiff.harness.environment.releases import is_older
from specdiff.harness.faults import Stub
from specdiff.harness.hooks import decorate, patch_library, setting
from specdiff.harness.lane import Lane
from specdiff.harness.names import Name, keywords
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.features import features_hooked
from specdiff.harness.sglang_adapter.features.sparse import DENSE_BELOW
from specdiff.harness.sglang_adapter.passes.decode_ring import FLUSH_INTERVAL
from specdiff.harness.sglang_adapter.variables import overriding
from specdiff.reference.modes import Mode

# Such a backend takes DSPARK's block to be one token narrower than the target's verify.
_BLOCK_FROM_FLAGS = SourceMarker(
    "srt/layers/attention/flashattention_backend.py",
    "= resolve_num_tokens_per_req(",
    in_newest=False,
)


_CONTEXT, _EXECUTOR = "sglang.srt.runtime_context", "sglang.srt.model_executor"
_GET_CONTEXT = Name(f"{_CONTEXT}:get_context")
_OVERRIDE = Name(f"{_CONTEXT}:RuntimeContext.override_server_args")
_GRAPH_CONFIG, _PHASE_CONFIG, _GRAPH_KINDS = (
    Name(f"{_EXECUTOR}.cuda_graph_config:{name}")
    for name in ("CudaGraphConfig", "PhaseConfig", "Backend")
)
_CHUNK_CAPACITY = Name(f"{_EXECUTOR}.forward_batch_info:ForwardBatch.get_max_chunk_capacity")
_DIFFUSION_CONFIG = Name("sglang.srt.dllm.config:DllmConfig.from_server_args")


@contextmanager
def server_args_for(backend: Backend, case: Case, lane: Lane) -> Iterator[Any]:
    _spare_repeated_work()
    with ExitStack() as stack:
        flags = _flags(backend, case, lane.device) | flags_of(case)
        # As SGLang's hook for sparse models does.
        dense = {DENSE_BELOW: case.index_topk} if case.index_topk else {}
        stack.enter_context(overriding(variables_of(case) | dense))
        stack.enter_context(features_hooked(case, lane))
        if _OVERRIDE.is_excused:
            server_args = _published_as_of_old(flags, stack)
        else:
            flags = flags if is_older(releases.root()) else keywords(arguments.ServerArgs, flags)
            server_args = stack.enter_context(_OVERRIDE(_GET_CONTEXT(), **flags))
        _on_one_gpu(stack)
        if case.kv_capacity:
            stack.enter_context(setting(_CHUNK_CAPACITY, lambda batch: case.kv_capacity))
        if case.mode == Mode.DLLM_EXTEND:  # SGLang would load a model's config to learn its block.
            config = DllmConfig("", {}, case.requests[0].extend, 0, case.max_batch_size)
            stack.enter_context(setting(_DIFFUSION_CONFIG, lambda *args: config))
        yield server_args


def _published_as_of_old(flags: dict[str, object], stack: ExitStack) -> Any:
    server_args = arguments.ServerArgs(model_path="dummy")
    for flag, value in flags.items():
        setting(Name(f"sglang.srt.server_args:ServerArgs.{flag}"), value, on=server_args)
    arguments.set_global_server_args_for_scheduler(server_args)
    for group in ("_TP", "_ATTN_TP", "_ATTN_CP", "_MOE_EP"):
        alone = Stub(world_size=1, rank_in_group=0)
        stack.enter_context(setting(Name(f"sglang.srt.distributed.parallel_state:{group}"), alone))
    return server_args


@cache
def _spare_repeated_work() -> None:
    """Remembers two answers that SGLang works out anew for each set of its hundreds of flags."""
    fields = cache(msgspec.structs.fields)
    patch_library(
        msgspec.structs, fields=lambda of: fields(of if isinstance(of, type) else type(of))
    )
    decorate("sglang.srt.arg_groups.pipeline:validate_env_values", _once_per_environment).apply()


def _once_per_environment(check: Callable[[], None]) -> Callable[[], None]:
    checked = cache(lambda environment: check())
    return lambda: checked(frozenset(os.environb.items()))


def _flags(backend: Backend, case: Case, device: str) -> dict[str, object]:
    prefill, decode = backend.phases or (backend, backend)
    flags: dict[str, object] = {
        "attention_backend": prefill.name,
        "decode_attention_backend": decode.name,
        "device": device,
        "page_size": case.page_size,
        "kv_cache_dtype": case.kv_dtype,
        "chunked_prefill_size": -1,
    }
    if case.topk:
        # The server's hooks, which derive these from an algorithm's own flags, do not run here.
        flags |= EAGLE.server_flags(case) | ALGORITHMS[case.algorithm].server_flags(case)
    if case.drafts_a_block and case.algorithm == "dspark" and releases.shows(_BLOCK_FROM_FLAGS):
        flags["speculative_dspark_block_size"] = case.draft_tokens
        flags["speculative_num_draft_tokens"] = case.draft_tokens + 1
    if case.mode == Mode.DLLM_EXTEND:
        flags["dllm_algorithm"] = "Gemma4Renoise" if case.bidirectional_decoder else "LowConfidence"
    if case.mode == Mode.MIXED:
        flags["enable_mixed_chunk"] = True
    if case.index_topk:  # Hopper's defaults, which the hooks would set.
        flags |= {"dsa_prefill_backend": "flashmla_sparse", "dsa_decode_backend": "fa3"}
    if "decode_ring" in case.switches:
        flags["mamba_track_interval"] = FLUSH_INTERVAL
    if _GRAPH_CONFIG.is_excused:
        eager = case.execution == "eager"
        return flags | {"disable_cuda_graph": eager, "disable_piecewise_cuda_graph": True}
    off, full = _GRAPH_KINDS.get().DISABLED, _GRAPH_KINDS.get().FULL
    decoding = _PHASE_CONFIG(backend=full if case.execution == "graph" else off)
    graphs = _GRAPH_CONFIG(decode=decoding, prefill=_PHASE_CONFIG(backend=off))
    return flags | {"cuda_graph_config": graphs}


def _on_one_gpu(stack: ExitStack) -> None:
    """Tells SGLang that it is the only rank, since a single pass has no process groups."""
    if get_parallel := releases.PARALLEL.find():
        sizes = ("attn_tp_size", "attn_cp_size", "attn_dcp_size", "dcp_size", "moe_ep_size")
        ranks = ("attn_dcp_rank", "dcp_rank", "tp_rank", "attn_tp_rank")
        alone_in = dict.fromkeys((*sizes, "tp_size", "pp_size"), 1) | dict.fromkeys(ranks, 0)
        alone_in["dcp_enabled"] = False
        parallel = get_parallel()
        known = {name: value for name, value in alone_in.items() if hasattr(type(parallel), name)}
        stack.enter_context(parallel.override(**known))
