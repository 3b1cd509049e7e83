"""Publishes a deployment's flags, which SGLang keeps process-wide."""

import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import SimpleNamespace
from typing import Any
from unittest import mock

import msgspec
from sglang.srt import server_args as arguments
from sglang.srt.dllm.config import DllmConfig
from sglang.srt.environ import envs

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.algorithms.eagle import EAGLE
from specdiff.cases.case import Case
from specdiff.cases.switches import flags_of, variables_of
from specdiff.harness.backends.markers import SourceMarker
from specdiff.harness.backends.record import Backend
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.passes.decode_ring import FLUSH_INTERVAL
from specdiff.harness.sglang_adapter.variables import overriding
from specdiff.reference.modes import Mode

# Such a backend takes DSPARK's block to be one token narrower than the target's verify.
_BLOCK_FROM_FLAGS = SourceMarker(
    "srt/layers/attention/flashattention_backend.py",
    "= resolve_num_tokens_per_req(",
    in_newest=False,
)


@contextmanager
def server_args_for(backend: Backend, case: Case, device: str) -> Iterator[Any]:
    _spare_repeated_work()
    with ExitStack() as stack:
        flags = _flags(backend, case, device) | flags_of(case)
        stack.enter_context(overriding(variables_of(case)))
        if releases.lookup("override_server_args"):
            context = importlib.import_module("sglang.srt.runtime_context").get_context()
            server_args = stack.enter_context(context.override_server_args(**flags))
        else:
            server_args = arguments.ServerArgs(model_path="dummy")
            vars(server_args).update(flags)
            arguments.set_global_server_args_for_scheduler(server_args)
        if "checked_slots" in case.switches:  # SGLang has read its variable at import.
            checking = releases.holder("_validate_mamba_replay_state_indices")
            stack.enter_context(mock.patch.object(*checking, True))
        _on_one_gpu(stack)
        if case.compact:
            stack.enter_context(envs.SGLANG_RAGGED_VERIFY_MODE.override("compact"))
        if case.index_topk:  # As SGLang's hook for these models does.
            threshold = envs.SGLANG_DSA_PREFILL_DENSE_ATTN_KV_LEN_THRESHOLD
            stack.enter_context(threshold.override(case.index_topk))
        if case.kv_capacity:
            _take_prefixes_in_chunks(stack, case.kv_capacity)
        if case.mode == Mode.DLLM_EXTEND:  # SGLang would load a model's config to learn its block.
            config = DllmConfig("", {}, case.requests[0].extend, 0, case.max_batch_size)
            loading = mock.patch.object(DllmConfig, "from_server_args", return_value=config)
            stack.enter_context(loading)
        yield server_args


@cache
def _spare_repeated_work() -> None:
    """Remembers two answers that SGLang works out anew for each set of its hundreds of flags."""
    fields = cache(msgspec.structs.fields)
    vars(msgspec.structs)["fields"] = lambda of: fields(of if isinstance(of, type) else type(of))
    if validate := releases.lookup("validate_env_values"):
        releases.replace("validate_env_values", _once_per_environment(validate))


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
    if case.rejection:
        flags["speculative_use_rejection_sampling"] = True
    if not (config := releases.lookup("CudaGraphConfig")):
        eager = case.execution == "eager"
        return flags | {"disable_cuda_graph": eager, "disable_piecewise_cuda_graph": True}
    graphs = importlib.import_module(config.__module__)
    off, full = graphs.Backend.DISABLED, graphs.Backend.FULL
    decoding = graphs.PhaseConfig(backend=full if case.execution == "graph" else off)
    prefilling = graphs.PhaseConfig(backend=off)
    return flags | {"cuda_graph_config": config(decode=decoding, prefill=prefilling)}


def _on_one_gpu(stack: ExitStack) -> None:
    """Tells SGLang that it is the only rank, since a single pass has no process groups."""
    if not releases.lookup("override_server_args"):
        alone = SimpleNamespace(world_size=1, rank_in_group=0)
        for name in ("_TP", "_ATTN_TP", "_ATTN_CP", "_MOE_EP"):
            stack.enter_context(mock.patch.object(*releases.holder(name), alone))
    if get_parallel := releases.lookup("get_parallel"):
        sizes = ("attn_tp_size", "attn_cp_size", "attn_dcp_size", "dcp_size", "moe_ep_size")
        ranks = ("attn_dcp_rank", "dcp_rank", "tp_rank", "attn_tp_rank")
        alone_in = dict.fromkeys((*sizes, "tp_size", "pp_size"), 1) | dict.fromkeys(ranks, 0)
        alone_in["dcp_enabled"] = False
        parallel = get_parallel()
        known = {name: value for name, value in alone_in.items() if hasattr(type(parallel), name)}
        stack.enter_context(parallel.override(**known))


def _take_prefixes_in_chunks(stack: ExitStack, capacity: int) -> None:
    batch = importlib.import_module("sglang.srt.model_executor.forward_batch_info").ForwardBatch
    stack.enter_context(mock.patch.object(batch, "get_max_chunk_capacity", return_value=capacity))
    stack.enter_context(envs.SGLANG_CHUNKED_PREFIX_CACHE_THRESHOLD.override(0))
