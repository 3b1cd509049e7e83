"""Reads one thing that a scheduler keeps, quickly enough to do so after each of its lines."""

from collections.abc import Callable
from typing import Any

import torch

from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.loop import scheduler_state
from specdiff.harness.sglang_adapter.loop.scheduler_state import field_of
from specdiff.harness.sglang_adapter.loop.state_pool import state_cache_of
from specdiff.harness.trace.suspect import Suspect

_OUTPUTS: dict[str, Callable[[Any], object]] = {
    "tokens": lambda req: len(req.output_ids),
    "ending": lambda req: (req.finished(), req.finished_len),
    "logprobs": lambda req: len(req.logprob.output_token_logprobs_val or ()),
    "hidden states": lambda req: len(req.hidden_states),
    "masks": lambda req: len(req.output_ids),
    "usage": lambda req: (req.cached_tokens, req.cached_tokens_device, req.cached_tokens_host),
}


def watches_of(suspect: Suspect) -> dict[str, Callable[[], object]]:
    """By what a change of each value means. A watch may raise while it has nothing to read."""
    scheduler, reqs, slot = current.history.scheduler, current.history.client.reqs, suspect.slot
    allocator, request = scheduler.token_to_kv_pool_allocator, suspect.request
    match suspect.kind:
        case "contents":
            return {
                "the slot assigned": lambda: _slot_of(reqs.get(request), suspect.position),
                "the slot written": lambda: _contents(suspect),
            }
        case "owners":
            full = allocator.full_attn_allocator if current.case.swa_pool else allocator
            page = slot // scheduler.page_size
            return {
                "the slot taken or let go": lambda: [_holds(req, slot) for req in reqs.values()],
                "the slot allocated or freed": lambda: page in releases.free_pages(full).tolist(),
            }
        case "window":
            part = slice(slot, slot + 1) if slot >= 0 else slice(None)
            return {
                "the SWA slot changed": lambda: allocator.full_to_swa_index_mapping[part].tolist()
            }
        case "state":
            cache = state_cache_of(scheduler)
            state = (cache.conv[0] if suspect.field == "window" else cache.temporal)[slot]
            return {"the state written": lambda: _bytes(state)}
        case "counters":
            counters = scheduler_state.counters_of
            return {"counted": lambda: getattr(counters(reqs[request]), suspect.field)}
        case "holding":
            return {"allocated": lambda: field_of(reqs[request], "kv_allocated_len")}
    return {f"its {suspect.field} set": lambda: _OUTPUTS[suspect.field](reqs[request])}


def _row(req: Any) -> torch.Tensor:
    table = current.history.scheduler.req_to_token_pool.req_to_token
    return table[int(field_of(req, "req_pool_idx"))]  # type: ignore[no-any-return]


def _slot_of(req: Any, position: int) -> int | None:
    has_row = req and field_of(req, "req_pool_idx") is not None
    return int(_row(req)[position]) if has_row else None


def _holds(req: Any, slot: int) -> bool:
    if field_of(req, "req_pool_idx") is None:
        return False
    own = slice(field_of(req, "cache_protected_len"), field_of(req, "kv_allocated_len"))
    return slot in _row(req)[own].tolist()


def _contents(suspect: Suspect) -> bytes:
    scheduler, script, buffer = current.history.scheduler, current.history.script, suspect.buffer
    assert buffer
    layers = scheduler_state.cached_layers(scheduler, script)
    layer = next(one for one in layers if (one.model, one.number) == (buffer.model, buffer.layer))
    slot, allocator = suspect.slot, scheduler.token_to_kv_pool_allocator
    slot = int(allocator.full_to_swa_index_mapping[slot]) if layer.in_window_pool else slot
    if buffer.kind == "index key":  # They are packed by page.
        return _bytes(
            layer.pool.get_index_k_with_scale_buffer(layer.id)[slot // scheduler.page_size]
        )
    return _bytes(layer.pool.get_kv_buffer(layer.id)[buffer.kind == "V"][slot])


def _bytes(tensor: torch.Tensor) -> bytes:
    return tensor.float().cpu().numpy().tobytes()
