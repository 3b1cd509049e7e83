"""Reads a scheduler's requests, memory and messages."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import torch
from sglang.srt.managers.io_struct import AbortReq, BatchTokenIDOutput
from torch import Tensor

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.algorithms.blocks import DFLASH
from specdiff.cases.algorithms.eagle import MULTI_LAYER
from specdiff.cases.case import Case
from specdiff.harness.kernels.flash_mla import unpacked_latents
from specdiff.harness.kernels.indexer import unpacked_keys
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.placement import slots_of
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.loop.hidden import unpacked
from specdiff.harness.sglang_adapter.loop.model_files import has_mla
from specdiff.harness.sglang_adapter.loop.models import own_layers
from specdiff.harness.sglang_adapter.loop.request_ids import index_of
from specdiff.harness.sglang_adapter.loop.shards import Heads
from specdiff.harness.sglang_adapter.loop.state_pool import state_pool_of
from specdiff.harness.trace.events import (
    COLUMNS,
    Buffer,
    Counters,
    Holding,
    Planned,
    Sent,
    Usage,
    WindowPool,
)
from specdiff.reference.toy_index import Selection
from specdiff.reference.toy_models import CHANNELS, digest_of_counts


def field_of(req: Any, name: str) -> Any:
    return getattr(releases.kv_record(req, name), name)


def counters_of(req: Any) -> Counters:
    return Counters(
        committed=field_of(req, "kv_committed_len"),
        outputs=len(req.output_ids),
        verifies=req.spec_verify_ct,
        correct_drafts=req.spec_num_correct_drafts,
        histogram=tuple(req.spec_correct_drafts_histogram),
        retractions=req.retraction_count,
        finished=req.finished(),
    )


def memory_of(scheduler: Any, reqs: dict[int, Any], *, has_window_pool: bool) -> Planned:
    """Who owns each slot."""
    allocator, page_size = scheduler.token_to_kv_pool_allocator, scheduler.page_size
    table, cache = scheduler.req_to_token_pool.req_to_token.tolist(), scheduler.tree_cache
    window_pool = None
    if has_window_pool:
        own, mapping = allocator.swa_attn_allocator, allocator.full_to_swa_index_mapping
        allocator = allocator.full_attn_allocator
        of_slot = mapping[: page_size + allocator.size].tolist()
        window_pool = WindowPool(*_slots_and_free(own, page_size), of_slot)
    slots, free = _slots_and_free(allocator, page_size)
    return Planned(
        slots=slots,
        free=free,
        # With a host cache, SGLang lists them in an order that differs from run to run.
        cached=sorted(cache.all_values_flatten().tolist()) if cache.total_size() else [],
        holdings={
            index: Holding(
                field_of(req, "kv_allocated_len"),
                field_of(req, "cache_protected_len"),
                table[field_of(req, "req_pool_idx")],
            )
            for index, req in reqs.items()
            if field_of(req, "req_pool_idx") is not None
        },
        contents=[],
        counters={index: counters_of(req) for index, req in reqs.items()},
        window_pool=window_pool,
        on_host=_on_host(cache) if current.case.hicache else 0,
        in_transfer=_in_transfer(scheduler) if "prefill_pp" in current.case.switches else (),
    )


def _in_transfer(scheduler: Any) -> list[int]:
    frees = chain.from_iterable(scheduler.disagg_prefill_deferred_frees.values())
    parts = chain.from_iterable(free.indices for free in frees)
    return [s for part in parts for s in (part if torch.is_tensor(part) else part[0]).tolist()]


def _on_host(cache: Any) -> int:
    pool = cache.cache_controller.mem_pool_host
    return int(pool.size - pool.available_size())


def toy_memory_of(scheduler: Any, reqs: dict[int, Any], script: Script) -> Planned:
    """With what each slot and each state holds."""
    memory = memory_of(scheduler, reqs, has_window_pool=script.case.swa_pool)
    memory.contents = _contents(scheduler, script, memory.window_pool)
    if script.case.recurrent:
        memory.state_pool = state_pool_of(scheduler, reqs, script.case)
    return memory


def _slots_and_free(allocator: Any, page_size: int) -> tuple[range, list[int]]:
    free = slots_of(releases.free_pages(allocator).cpu(), page_size).tolist()
    return range(page_size, page_size + allocator.size), free


def _draft_runners(scheduler: Any, script: Script) -> list[Any]:
    """Those that have a cache of their own."""
    algorithm, worker = ALGORITHMS[script.case.algorithm], scheduler.draft_worker
    if algorithm.shares_layers or not (algorithm.toy_draft and current.place.is_last_stage):
        return []
    if algorithm.drafts_blocks:  # A ring has no slots, and is checked by what the draft sees.
        in_a_ring = algorithm is DFLASH and releases.newer(worker, "draft_kv_ring")
        return [] if in_a_ring else [worker.draft_model_runner]
    draft = worker.draft_worker
    return draft.draft_runner_list if algorithm is MULTI_LAYER else [draft.draft_runner]


class CachedLayer(NamedTuple):
    model: int
    number: int  # among the model's attention layers
    id: int
    pool: Any
    is_sparse: bool
    in_window_pool: bool
    heads: Heads


def cached_layers(scheduler: Any, script: Script) -> Iterator[CachedLayer]:
    case, models = script.case, script.models
    runners = [scheduler.tp_worker.model_runner, *_draft_runners(scheduler, script)]
    for model, runner in enumerate(runners):
        for index in own_layers(models, model):
            reach = (models.draft_layers if model else models.target_layers)[index]
            layer_id, sparse = index + (case.recurrent and not model), isinstance(reach, Selection)
            mapped = case.swa_pool and reach.local and (not model or case.local_draft)
            pool, heads = runner.token_to_kv_pool, runner.model.attention.heads
            yield CachedLayer(model, index, layer_id, pool, sparse, mapped, heads)


def _contents(
    scheduler: Any, script: Script, pool: WindowPool | None
) -> list[tuple[Buffer, list[int]]]:
    marks: dict[Buffer, Tensor] = {}
    for layer in cached_layers(scheduler, script):
        k, v = (buffer.flatten(1) for buffer in layer.pool.get_kv_buffer(layer.id))
        named = partial(Buffer, layer.model, layer.number)
        if layer.is_sparse:
            k = v = unpacked_latents(k) if script.case.fp8 else k
            index = unpacked_keys(layer.pool.get_index_k_with_scale_buffer(layer.id))
            marks[named("index key")] = index[:, -CHANNELS:].round()
        through = pool.of_slot if pool and layer.in_window_pool else slice(None)
        if (heads := layer.heads).total > 1 and not has_mla(script.case, draft=bool(layer.model)):
            k, v = heads.stored(k), heads.stored(v)
        marks[named("K")] = k[:, -CHANNELS:].float()[through]
        marks[named("V")] = v[:, :CHANNELS].float()[through]
    digests = digest_of_counts(torch.cat(list(marks.values()))).cpu()
    parts = digests.split(list(map(len, marks.values())))
    return [(buffer, part.tolist()) for buffer, part in zip(marks, parts, strict=True)]


def spans_of(batch: Any) -> list[range] | None:
    if not batch.forward_mode.is_extend():
        return None
    pairs = zip(batch.prefix_lens, batch.extend_lens, strict=True)
    return [range(prefix, prefix + extend) for prefix, extend in pairs]


def emitted_in(result: Any, requests: int) -> list[list[int]]:
    if not requests:
        return []
    tokens = result.next_token_ids.view(requests, -1).tolist()
    counts = [1] * requests if result.accept_lens is None else result.accept_lens.tolist()
    return [row[:count] for row, count in zip(tokens, counts, strict=True)]


def drafts_alone(scheduler: Any, case: Case) -> bool:
    """Whether SGLang gives each rank the whole of the draft."""
    worker, blocks = scheduler.draft_worker, ALGORITHMS[case.algorithm].drafts_blocks
    layout = worker.draft_parallel_layout if blocks else worker.draft_worker.parallel_layout
    return bool(layout.local_dp)


def messages_in(output: Any, *, of_toys: bool = True) -> Iterator[Sent]:
    if isinstance(output, AbortReq):
        reason = (output.finished_reason or {}).get("message") or ""
        yield Sent(index_of(output.rid), [], "abort", reason)
    if not isinstance(output, BatchTokenIDOutput):
        return
    for row, (rid, finish) in enumerate(zip(output.rids, output.finished_reasons, strict=True)):
        tokens, ending = releases.sent_tokens(output, row), finish or {}
        why = ending.get("type"), ending.get("message") or ""
        sent = Sent(index_of(rid), tokens, *why, _logprobs(output, row))
        sent.prompt_logprobs = _prompt_logprobs(output, row)
        sent.usage = _usage(output, row)
        if "sampling_masks" in current.case.switches:
            sent.masks = _masks(output, row)
        # A prefill's entry has a state for each of its tokens, of which the last gave an output.
        states = [entry[-1:] for entry in hidden_states_in(output, row)]
        if of_toys:
            sent.hidden_states = [tuple(map(int, unpacked(s))) if s.numel() else () for s in states]
        else:
            sent.hidden_rows = [state.flatten()[:COLUMNS].tolist() for state in states]
        yield sent


def _usage(output: Any, row: int) -> Usage | None:
    if not output.finished_reasons[row] or releases.lacks(output, "request_stats"):
        return None
    if not (told := output.request_stats and output.request_stats[row]):
        return Usage(0, 0, {}, 0)
    media = told.image_tokens + told.audio_tokens + told.video_tokens
    return Usage(told.prompt_tokens, told.cached_tokens, told.cached_tokens_details or {}, media)


def _masks(output: Any, row: int) -> list[tuple[list[int], list[float]]]:
    chunk = output.output_token_sampling_mask and output.output_token_sampling_mask[row]
    return list(zip(*chunk.to_lists(True), strict=True)) if chunk else []


def _prompt_logprobs(output: Any, row: int) -> list[float]:
    sent = output.input_token_logprobs_val
    return list((sent and sent[row]) or ())[1:]


def _logprobs(output: Any, row: int) -> list[list[tuple[float, int]]]:
    if not output.output_token_logprobs_val:
        return []
    chosen = output.output_token_logprobs_val[row], output.output_token_logprobs_idx[row]
    likeliest = output.output_top_logprobs_val[row], output.output_top_logprobs_idx[row]
    return [
        [(logprob, token), *zip(logprobs, tokens, strict=False)]
        for logprob, token, logprobs, tokens in zip(*chosen, *likeliest, strict=False)
    ]


def hidden_states_in(output: Any, row: int) -> list[Tensor]:
    entries = (output.output_hidden_states and output.output_hidden_states[row]) or ()
    return [torch.atleast_2d(torch.as_tensor(entry)) for entry in entries]
