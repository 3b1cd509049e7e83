"""Drives the flash-attn packages' paged kernels, with no SGLang. An example for other drivers."""

import itertools
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple

import torch
from torch import Tensor

from specdiff.harness.backends.record import Backend
from specdiff.harness.faults import under_test
from specdiff.harness.kernels import flash2, flash3, flash4
from specdiff.harness.kernels.taps import tapped
from specdiff.harness.lane import Lane
from specdiff.harness.observation import Cache, Observation
from specdiff.harness.placement import Placement, slots_by_token
from specdiff.harness.workload import Layer, Workload


class Paging(NamedTuple):
    table: Tensor
    lengths: Tensor


def run(backend: Backend, workload: Workload, lane: Lane) -> Observation:
    case, device = workload.case, workload.device
    placement = Placement(case, case.context_len + case.draft_tokens, case.new_tokens)
    placed = placement.place(case.requests)
    slots = slots_by_token(workload, placed)
    new = slice(0, workload.new_tokens)
    queries = [sequence.tokens.new for sequence in workload.sequences]
    int32 = partial(torch.tensor, dtype=torch.int32, device=device)
    table = (placed.table[placed.rows, :: case.page_size] // case.page_size).to(device)
    lengths = int32([sequence.tokens.keys for sequence in workload.sequences])
    attend = {"flash_attn_2": _fa2, "flash_attn_3": _fa3}.get(backend.name, _fa4)
    outputs, caches = [], []
    for layer in workload.layers:
        pages = (placement.pages, case.page_size)
        k, v = (part.new_empty(*pages, *part.shape[1:]) for part in (layer.k, layer.v))
        cache = Cache(k.flatten(0, 1), v.flatten(0, 1), slots, scratch=slots[:0])
        cache.fill(workload, layer)
        k.flatten(0, 1)[slots[new]], v.flatten(0, 1)[slots[new]] = layer.k[new], layer.v[new]
        with under_test():
            output = attend(
                *(lane, layer, k, v, Paging(table, lengths)),
                cu_seqlens_q=int32([0, *itertools.accumulate(queries)]),
                max_seqlen_q=max(queries),
                softmax_scale=layer.scoring.scale,
                softcap=float(layer.scoring.softcap),
                causal=not layer.reach.bidirectional,
            )
        outputs.append(output)
        caches.append(cache)
    return Observation(outputs, caches)


def _fa4(lane: Lane, layer: Layer, k: Tensor, v: Tensor, paging: Paging, **common: Any) -> Any:
    kernel: Any = partial(flash4.flash_attn_varlen_func, lane.architecture)
    if lane.real:
        kernel = tapped(resolve_name("flash_attn.cute:flash_attn_varlen_func"), flash4.launch_of)
    sinks = layer.scoring.sinks
    return kernel(
        **{"q": layer.q, "k": k, "v": v, "page_table": paging.table} | common,
        seqused_k=paging.lengths,
        window_size=(layer.reach.window or None,) * 2,
        learnable_sink=None if sinks is None else sinks.bfloat16(),
    )[0]


def _fa3(lane: Lane, layer: Layer, k: Tensor, v: Tensor, paging: Paging, **common: Any) -> Any:
    kernel: Any = flash3.flash_attn_with_kvcache
    if lane.real:
        kernel = tapped(resolve_name(f"flash_attn_interface:{kernel.__name__}"), flash3.launch_of)
    pages = {"page_table": paging.table, "cache_seqlens": paging.lengths}
    return kernel(layer.q, k, v, **pages, window_size=(layer.reach.window or -1,) * 2, **common)


def _fa2(lane: Lane, layer: Layer, k: Tensor, v: Tensor, paging: Paging, **common: Any) -> Any:
    kernel: Any = flash2.flash_attn_varlen_func
    if lane.real:
        kernel = tapped(resolve_name(f"flash_attn:{kernel.__name__}"), flash2.launch_of)
    return kernel(
        *(layer.q, k, v),
        block_table=paging.table,
        cu_seqlens_k=torch.nn.functional.pad(paging.lengths.cumsum(0), (1, 0)).int(),
        max_seqlen_k=int(paging.lengths.max()),
        window_size=(layer.reach.window or -1,) * 2,
        **common,
    )
