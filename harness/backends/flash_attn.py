"""Drives the flash-attn-4 package's paged kernel, with no SGLang. A model for other drivers."""

import itertools
from functools import partial
from typing import Any

import torch

from specdiff.harness.backends.record import Backend
from specdiff.harness.faults import under_test
from specdiff.harness.kernels import flash4
from specdiff.harness.kernels.taps import tapped
from specdiff.harness.lane import Lane
from specdiff.harness.observation import Cache, Observation
from specdiff.harness.placement import Placement, slots_by_token
from specdiff.harness.workload import Workload


def run(backend: Backend, workload: Workload, lane: Lane) -> Observation:
    case, device = workload.case, workload.device
    placement = Placement(case, case.context_len + case.draft_tokens, case.new_tokens)
    placed = placement.place(case.requests)
    slots = slots_by_token(workload, placed)
    new = slice(0, workload.new_tokens)
    queries = [sequence.tokens.new for sequence in workload.sequences]
    int32 = partial(torch.tensor, dtype=torch.int32, device=device)
    batch = {
        "page_table": (placed.table[placed.rows, :: case.page_size] // case.page_size).to(device),
        "seqused_k": int32([sequence.tokens.keys for sequence in workload.sequences]),
        "cu_seqlens_q": int32([0, *itertools.accumulate(queries)]),
        "max_seqlen_q": max(queries),
    }
    kernel, outputs, caches = _kernel(lane), [], []
    for layer in workload.layers:
        k, v = (
            part.new_empty(placement.pages, case.page_size, *part.shape[1:])
            for part in (layer.k, layer.v)
        )
        cache = Cache(k.flatten(0, 1), v.flatten(0, 1), slots, scratch=slots[:0])
        cache.fill(workload, layer)
        k.flatten(0, 1)[slots[new]], v.flatten(0, 1)[slots[new]] = layer.k[new], layer.v[new]
        window, sinks = layer.reach.window or None, layer.scoring.sinks
        with under_test():
            output, _ = kernel(
                q=layer.q,
                k=k,
                v=v,
                **batch,
                softmax_scale=layer.scoring.scale,
                softcap=float(layer.scoring.softcap),
                causal=not layer.reach.bidirectional,
                window_size=(window, window),
                learnable_sink=None if sinks is None else sinks.bfloat16(),
            )
        outputs.append(output)
        caches.append(cache)
    return Observation(outputs, caches)


def _kernel(lane: Lane) -> Any:
    if not lane.real:
        return partial(flash4.flash_attn_varlen_func, lane.architecture)
    from flash_attn.cute import flash_attn_varlen_func

    return tapped(flash_attn_varlen_func, flash4.launch_of)
