"""Does what older releases do in another way. The newest is never asked what it has."""

import importlib.util
from array import array
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import torch

from specdiff.harness.backends.markers import Marker
from specdiff.harness.environment.releases import is_older
from specdiff.harness.names import Name, call, parameters

_SIZING, _CONTEXT = "sglang.srt.mem_cache.allocation_sizing", "sglang.srt.runtime_context"
_FORWARD = "sglang.srt.model_executor.forward_context"
RUNNER_IDS = Name("sglang.srt.mem_cache.kv.alloc.runner_ids:RunnerIds")
SPAWN_RANKS, PARALLEL = Name(f"{_CONTEXT}:SpawnRanks"), Name(f"{_CONTEXT}:get_parallel")
_PUBLISH = Name(f"{_CONTEXT}:publish")
_ROW_WIDTH = Name(f"{_SIZING}:get_req_to_token_row_width")
_TWO_STEPS_OF_SLOTS = Name(f"{_SIZING}:get_decode_ahead")
_NEEDS_HOST_LENGTHS = Name("sglang.srt.managers.overlap_utils:decide_needs_cpu_seq_lens")
_ENTER, _FORWARD_CONTEXT = Name(f"{_FORWARD}:forward_context"), Name(f"{_FORWARD}:ForwardContext")
_REQ = Name("sglang.srt.managers.schedule_batch:Req")
_ROW_OUTPUT_IDS = Name("sglang.srt.managers.io_struct:row_output_ids")


@cache
def root() -> Path:
    """The folder that holds this process's SGLang. Does not import it: a worker may yet fork."""
    spec = importlib.util.find_spec("sglang")
    assert spec
    return Path(spec.origin or "").parents[1]


def shows(marker: Marker) -> bool:
    return marker.found_in(root())


def older(place: str) -> Any:
    """The value of a name that only older releases have, or None."""
    return Name(place).find() if is_older(root()) else None


def lacks(owner: object, name: str) -> bool:
    """Whether this is an older release, whose object lacks the attribute."""
    return is_older(root()) and not hasattr(owner, name)


def newer(owner: object, name: str) -> Any:
    """An attribute that is None only where an older release lacks it."""
    return None if lacks(owner, name) else getattr(owner, name)


def publish_as_rank(server_args: Any, rank: int) -> None:
    spawned = SPAWN_RANKS.find()
    ranks = spawned and call(spawned, world_rank=rank, dp_rank=None, gpu_id=0)
    call(_PUBLISH.get(), server_args=server_args, role="scheduler", ranks=ranks)


def row_width(server_args: Any, context_len: int) -> int:
    if not _ROW_WIDTH.is_excused:
        return int(_ROW_WIDTH(context_len))
    if extra := older(f"{_SIZING}:get_req_to_token_extra_context_len"):
        return context_len + int(call(extra, server_args=server_args))
    return context_len + 4 + int(server_args.speculative_num_draft_tokens or 0)


def draft_slots(server_args: Any) -> int | None:
    """How many slots one speculative step takes, if SGLang has a function that says so."""
    if not _TWO_STEPS_OF_SLOTS.is_excused:
        return int(_TWO_STEPS_OF_SLOTS()) // 2
    one_step = older(f"{_SIZING}:get_alloc_len_per_decode")
    return one_step and int(call(one_step, server_args=server_args))


def needs_host_lengths(server_args: Any, attention: Any) -> bool:
    decide = _NEEDS_HOST_LENGTHS.find()
    return not decide or call(decide, {"server_args": server_args}, attn_backends=[attention])


def kv_record(req: Any, field: str) -> Any:
    """The object that holds this KV field: `req.kv` in newer releases, else the request."""
    return req if lacks(newer(req, "kv"), field) else req.kv


def bind_for_capture(runner: Any, batch: Any) -> None:
    """Tells a hand-made ForwardBatch where its pools are."""
    if not lacks(RUNNER_IDS.find(), "bind_runner_slots"):
        runner.runner_ids.bind_runner_slots(batch)
    elif _ENTER.is_excused:
        batch.req_to_token_pool = runner.req_to_token_pool
        batch.token_to_kv_pool = runner.token_to_kv_pool


def attending(attention: Any, batch: Any) -> AbstractContextManager[object]:
    """A context in which attention layers call this backend."""
    if not (enter := _ENTER.find()):
        batch.attn_backend = attention
        return nullcontext()
    given = {"forward_batch": batch} if "forward_batch" in parameters(enter) else {}
    context: AbstractContextManager[object] = enter(
        call(_FORWARD_CONTEXT.get(), attn_backend=attention), **given
    )
    return context


def for_the_worker(batch: Any) -> Any:
    return batch.get_model_worker_batch() if hasattr(batch, "get_model_worker_batch") else batch


def mask_buffer(attention: Any) -> tuple[Any, bool]:
    """The backend's own buffer for the tree mask, if any; and whether it covers the prefix."""
    if lacks(attention, "verify_mask"):
        return attention.get_verify_buffers_to_fill_after_draft()[0], True
    owned = attention.verify_mask
    return (None, True) if owned is None else (owned.buffer, owned.mode.name == "FULL_MASK")


def token_ids(tokens: list[int]) -> Any:
    """Converts tokens to the type that this SGLang's requests hold."""
    kind = is_older(root()) and parameters(_REQ.get().__init__)["origin_input_ids"].annotation
    return tokens if str(kind).startswith("List") else array("q", tokens)


def sent_tokens(output: Any, row: int) -> list[int]:
    reader = _ROW_OUTPUT_IDS.find()
    return list(reader(output, row) if reader else output.output_ids[row])


def free_pages(allocator: Any) -> Any:
    if lacks(allocator, "get_all_free_pages"):
        return torch.cat([allocator.free_pages, allocator.release_pages])
    return allocator.get_all_free_pages()


def state_slots(scheduler: Any) -> Any:
    if lacks(allocator := scheduler.token_to_kv_pool_allocator, "state_slots"):
        return scheduler.req_to_token_pool.mamba_allocator
    return allocator.state_slots


def state_cache(backend: Any, layer_id: int) -> Any:
    if lacks(backend, "state_layer_cache"):
        return backend.req_to_token_pool.mamba2_layer_cache(layer_id)
    return backend.state_layer_cache(layer_id)


def fa4_loads_small_tiles() -> bool:
    """Whether SGLang's FA4 can load small key tiles. Reads its text: importing it needs a GPU."""
    loader = root() / "sglang/kernels/ops/attention/flash_attn/cute/paged_kv.py"
    return loader.exists() and "= n_block_size // num_threads\n" not in loader.read_text()
