"""Reads a scheduler's requests, memory and messages."""

from collections.abc import Iterator
from typing import Any

import torch
from sglang.srt.managers.io_struct import AbortReq
from torch import Tensor

from specdiff.harness.oracles.history.events import Counters, Holding, Planned, Sent
from specdiff.harness.placement import slots_of
from specdiff.harness.sglang_adapter import releases
from specdiff.reference.toy_models import digest_of_counts


def _field(req: Any, name: str) -> Any:
    return getattr(releases.kv_record(req, name), name)


def counters_of(req: Any) -> Counters:
    return Counters(
        committed=_field(req, "kv_committed_len"),
        outputs=len(req.output_ids),
        verifies=req.spec_verify_ct,
        correct_drafts=req.spec_num_correct_drafts,
        histogram=tuple(req.spec_correct_drafts_histogram),
        retractions=req.retraction_count,
        finished=req.finished(),
    )


def memory_of(scheduler: Any, reqs: dict[int, Any]) -> Planned:
    allocator, page_size = scheduler.token_to_kv_pool_allocator, scheduler.page_size
    table, cache = scheduler.req_to_token_pool.req_to_token.tolist(), scheduler.tree_cache
    runners = {
        "target": scheduler.tp_worker.model_runner,
        "draft": scheduler.draft_worker.draft_worker.draft_runner,
    }
    buffers = {
        f"{model} {name}": buffer
        for model, runner in runners.items()
        for name, buffer in zip("KV", runner.token_to_kv_pool.get_kv_buffer(0), strict=True)
    }
    free_pages = releases.free_pages(allocator).cpu()
    return Planned(
        slots=range(page_size, page_size + allocator.size),
        free=slots_of(free_pages, page_size).tolist(),
        cached=cache.all_values_flatten().tolist() if cache.total_size() else [],
        holdings={
            index: Holding(
                _field(req, "kv_allocated_len"),
                _field(req, "cache_protected_len"),
                table[_field(req, "req_pool_idx")],
            )
            for index, req in reqs.items()
            if _field(req, "req_pool_idx") is not None
        },
        contents=_digests(buffers),
        counters={index: counters_of(req) for index, req in reqs.items()},
    )


def _digests(buffers: dict[str, Tensor]) -> dict[str, list[int]]:
    digests = digest_of_counts(torch.cat([buffer.flatten(1) for buffer in buffers.values()]))
    parts = digests.cpu().split([len(buffer) for buffer in buffers.values()])
    return {name: part.tolist() for name, part in zip(buffers, parts, strict=True)}


def request_id(index: int) -> str:
    """Ends in a dot, since SGLang aborts every request whose id starts with the given one."""
    return f"{index}."


def index_of(rid: str) -> int:
    return int(rid.rstrip("."))


def messages_in(output: Any) -> Iterator[Sent]:
    if isinstance(output, AbortReq):
        reason = (output.finished_reason or {}).get("message") or ""
        yield Sent(index_of(output.rid), [], "abort", reason)
        return
    for row, (rid, finish) in enumerate(zip(output.rids, output.finished_reasons, strict=True)):
        tokens, ending = releases.sent_tokens(output, row), finish or {}
        yield Sent(index_of(rid), tokens, ending.get("type"), ending.get("message") or "")
