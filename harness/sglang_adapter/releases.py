"""Where SGLang's releases and branches differ, each found by feature and not by version."""

import importlib
import importlib.util
import inspect
from array import array
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from specdiff.harness.backends.signs import Sign
from specdiff.harness.faults import HarnessFault

_SPEC = "sglang.srt.speculative"
_GRAPHS = "sglang.srt.model_executor"
# What has moved or been renamed, newest place first.
_PLACES = {
    "prepare_for_draft": (
        f"{_SPEC}.eagle_worker_common:prepare_for_draft",
        f"{_SPEC}.base_spec_worker:EagleDraftWorkerBase.prepare_for_draft",
        f"{_SPEC}.eagle_info:EagleDraftInput.prepare_for_v2_draft",
    ),
    "prepare_for_draft_extend": (
        f"{_SPEC}.eagle_worker_common:prepare_for_draft_extend",
        f"{_SPEC}.base_spec_worker:EagleDraftWorkerBase.prepare_for_draft_extend",
        f"{_SPEC}.eagle_info_v2:EagleDraftInputV2Mixin.prepare_for_extend_to_fill_draft_kvcache",
        f"{_SPEC}.eagle_info_v2:EagleDraftExtendInputV2Mixin.prepare_for_extend_to_fill_draft_kvcache",
    ),
    "prepare_for_verify": (
        f"{_SPEC}.eagle_utils:eagle_prepare_for_verify",
        f"{_SPEC}.eagle_info:EagleVerifyInput.prepare_for_v2_verify",
    ),
    "build_replay_fb_view": (
        f"{_GRAPHS}.runner.decode_cuda_graph_runner:build_replay_fb_view",
        f"{_GRAPHS}.cuda_graph_runner:build_replay_fb_view",
    ),
    "row_width": ("sglang.srt.mem_cache.allocation_sizing:get_req_to_token_row_width",),
    "row_extra": (
        "sglang.srt.mem_cache.allocation_sizing:get_req_to_token_extra_context_len",
        "sglang.srt.mem_cache.common:get_req_to_token_extra_context_len",
    ),
    "two_steps_of_slots": ("sglang.srt.mem_cache.allocation_sizing:get_decode_ahead",),
    "one_step_of_slots": (
        "sglang.srt.mem_cache.allocation_sizing:get_alloc_len_per_decode",
        "sglang.srt.mem_cache.common:get_alloc_len_per_decode",
    ),
    "decide_needs_cpu_seq_lens": ("sglang.srt.managers.overlap_utils:decide_needs_cpu_seq_lens",),
    "forward_context": (f"{_GRAPHS}.forward_context:forward_context",),
    "ForwardContext": (f"{_GRAPHS}.forward_context:ForwardContext",),
    "override_server_args": ("sglang.srt.runtime_context:RuntimeContext.override_server_args",),
    "row_output_ids": ("sglang.srt.managers.io_struct:row_output_ids",),
    "get_parallel": ("sglang.srt.runtime_context:get_parallel",),
    "CudaGraphConfig": (f"{_GRAPHS}.cuda_graph_config:CudaGraphConfig",),
    "RunnerIds": (
        "sglang.srt.mem_cache.kv.alloc.runner_ids:RunnerIds",
        "sglang.srt.mem_cache.kv_index_translator:KVIndexTranslator",
    ),
}


def module(*names: str) -> ModuleType | None:
    """The first of these that this SGLang has."""
    for name in names:
        try:
            found = importlib.util.find_spec(name)
        except ModuleNotFoundError:
            continue
        if found:
            return importlib.import_module(name)
    return None


@cache
def optional(name: str) -> Any:
    for place in _PLACES[name]:
        module_name, _, path = place.partition(":")
        found: Any = module(module_name)
        for part in path.split("."):
            found = getattr(found, part, None)
        if found is not None:
            return found
    return None


def required(name: str) -> Any:
    if (found := optional(name)) is None:
        raise HarnessFault(f"this SGLang has none of {', '.join(_PLACES[name])}")
    return found


def call(function: Callable[..., Any], /, **available: object) -> Any:
    """Passes, by name, those of the available arguments that the function takes."""
    parameters = _parameters(function)
    needed = [
        n for n, p in parameters.items() if p.default is p.empty and n not in ("args", "kwargs")
    ]
    if missing := [name for name in needed if name not in available]:
        raise HarnessFault(f"this SGLang's {function.__qualname__} also needs {', '.join(missing)}")
    return function(**{name: available[name] for name in parameters if name in available})


def takes(function: Callable[..., Any], name: str) -> bool:
    return name in _parameters(function)


@lru_cache(maxsize=64)
def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


def row_width(server_args: Any, context_len: int) -> int:
    if width := optional("row_width"):
        return int(width(context_len))
    if extra := optional("row_extra"):
        return context_len + int(call(extra, server_args=server_args))
    return context_len + 4 + int(server_args.speculative_num_draft_tokens or 0)


def draft_slots(server_args: Any) -> int | None:
    """How many slots one speculative step takes, if SGLang has a function that says so."""
    if two_steps := optional("two_steps_of_slots"):
        return int(two_steps()) // 2
    one_step = optional("one_step_of_slots")
    return one_step and int(call(one_step, server_args=server_args))


def needs_host_lengths(server_args: Any, attention: Any) -> bool:
    decide = optional("decide_needs_cpu_seq_lens")
    return not decide or call(decide, server_args=server_args, attn_backends=[attention])


def kv_record(req: Any, field: str) -> Any:
    """What holds the field: a request's KV books moved into `req.kv`, a field at a time."""
    return req.kv if hasattr(getattr(req, "kv", None), field) else req


def share_ids(runner: Any, attention: Any) -> None:
    if optional("RunnerIds") and not hasattr(attention, "attn_backends"):
        runner.runner_ids.bind_and_verify_backends([attention])


def bind_for_capture(runner: Any, batch: Any) -> None:
    """Tells a hand-made ForwardBatch where its pools are."""
    if hasattr(optional("RunnerIds"), "bind_runner_slots"):
        runner.runner_ids.bind_runner_slots(batch)
    elif not optional("forward_context"):
        batch.req_to_token_pool = runner.req_to_token_pool
        batch.token_to_kv_pool = runner.token_to_kv_pool


def attending(attention: Any, batch: Any) -> AbstractContextManager[object]:
    """Inside it, layers call this backend."""
    if not (enter := optional("forward_context")):
        batch.attn_backend = attention
        return nullcontext()
    context: AbstractContextManager[object] = enter(
        required("ForwardContext")(attn_backend=attention),
        **{"forward_batch": batch} if takes(enter, "forward_batch") else {},
    )
    return context


def for_the_worker(batch: Any) -> Any:
    return batch.get_model_worker_batch() if hasattr(batch, "get_model_worker_batch") else batch


def mask_buffer(attention: Any) -> tuple[Any, bool]:
    """The backend's own buffer for the tree mask, if any; and whether it covers the prefix."""
    if not hasattr(attention, "verify_mask"):
        return attention.get_verify_buffers_to_fill_after_draft()[0], True
    owned = attention.verify_mask
    return (None, True) if owned is None else (owned.buffer, owned.mode.name == "FULL_MASK")


def token_ids(tokens: list[int]) -> Any:
    """In the type that this SGLang's requests hold."""
    init = importlib.import_module("sglang.srt.managers.schedule_batch").Req.__init__
    as_list = str(_parameters(init)["origin_input_ids"].annotation).startswith("List")
    return tokens if as_list else array("q", tokens)


def sent_tokens(output: Any, row: int) -> list[int]:
    reader = optional("row_output_ids")
    return list(reader(output, row) if reader else output.output_ids[row])


def free_pages(allocator: Any) -> Any:
    if hasattr(allocator, "get_all_free_pages"):
        return allocator.get_all_free_pages()
    return torch.cat([allocator.free_pages, allocator.release_pages])


def shows(sign: Sign) -> bool:
    return sign.shows_in(Path(importlib.import_module("sglang").__path__[0]).parent)


def fa4_loads_small_tiles() -> bool:
    """Read from the text of SGLang's copy of FA4, which cannot be imported without a GPU stack."""
    root = Path(importlib.import_module("sglang").__path__[0])
    loader = root / "kernels/ops/attention/flash_attn/cute/paged_kv.py"
    return loader.exists() and "= n_block_size // num_threads\n" not in loader.read_text()
