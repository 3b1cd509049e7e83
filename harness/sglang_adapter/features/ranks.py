"""Plays the other rank of DP attention, of which a scheduler learns only batch sizes."""

import dataclasses
from typing import Any

import torch
from torch import Tensor

from specdiff.cases.case import Case
from specdiff.cases.choices import SeededChooser
from specdiff.harness.hooks import Function, decorate, replace, returning, setting, wrap
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.record import Adapter, seen_if, target_of
from specdiff.harness.sglang_adapter.loop.process_groups import GROUPS_THAT_SEND_NOTHING

PREFILL_PERCENT, DECODE_PERCENT = 20, 75
_MANAGERS = "sglang.srt.managers"
_SYNC = f"{_MANAGERS}.scheduler_components.dp_attn"
_LOCAL_ROW = Name(f"{_SYNC}:MLPSyncBatchInfo._get_local_tensor")
_EXCHANGE = Name(f"{_SYNC}:exchange_sync_rows")
_MODE = Name("sglang.srt.model_executor.forward_batch_info:ForwardMode")


def rank_of(case: Case) -> int:
    return int("second_rank" in case.switches)


def _unconnected(group: Any) -> type:
    class Unconnected(group):  # type: ignore[misc]
        """A group without the communicators that would wait for the other rank's GPU."""

        def __init__(self, **settings: object) -> None:
            super().__init__(**settings | {"use_pynccl": False, "use_custom_allreduce": False})

        def all_reduce(self, own: Tensor) -> Tensor:
            return own

        def all_gather_into_tensor(self, output: Tensor, own: Tensor) -> None:
            """The other rank's rows are zeros."""
            output.zero_().view(self.world_size, *own.shape)[self.rank_in_group].copy_(own)

        def all_gather(self, own: Tensor, dim: int = -1) -> Tensor:
            """Of logits. Each rank has the toy's whole head, and SGLang cuts the second off."""
            return torch.cat([own] * self.world_size, dim)

    return Unconnected


@wrap(f"{_SYNC}:MLPSyncBatchInfo.all_gather")
def _gathered(gather: Function, own: Any, device: str, **how: object) -> None:
    """Makes up the other rank's batches, for as long as this rank has requests."""
    current.saw("dp_attention")
    # In each tick the ranks first ask whether any prefills, and then what each decodes.
    tick, synced = current.trace.tick, current.history.synced_ticks
    other = _batch_of(own, current.case, of_prefills=tick not in synced)
    synced.add(tick)
    rows = [_LOCAL_ROW(info, device) for info in (own, other)]
    both = torch.cat(rows[::-1] if rank_of(current.case) else rows)
    with setting(_EXCHANGE, lambda out, *_, **__: out.copy_(both)):
        gather(own, device, **how)


def _batch_of(own: Any, case: Case, *, of_prefills: bool) -> Any:
    chooser = SeededChooser(case.seed, "other rank", current.trace.tick, of_prefills)
    percent = PREFILL_PERCENT if of_prefills else DECODE_PERCENT
    busy = current.history.client.is_waiting and chooser.chance(percent)
    requests = chooser.integer(1, case.most_running) if busy else 0
    longest = min(case.prefill_chunk or case.context_len, case.context_len)
    mode = "IDLE" if not busy else "EXTEND" if of_prefills else "DECODE"
    return dataclasses.replace(
        own,
        num_tokens=max(requests, chooser.integer(1, longest)) if mode == "EXTEND" else requests,
        num_tokens_for_logprob=requests,
        is_extend_in_batch=mode == "EXTEND",
        local_forward_mode=getattr(_MODE.get(), mode).value,
        can_run_decode_cuda_graph=mode != "EXTEND" and case.execution == "graph",
        can_run_draft_cuda_graph=True,
        can_run_prefill_cuda_graph=case.prefill_graph,
    )


def _shares_the_head(scheduler: Any) -> bool:
    return not target_of(scheduler).model.logits_processor.use_attn_tp_group


ADAPTERS = {
    "dp_attention": Adapter(
        hooks=[
            *(_gathered, *GROUPS_THAT_SEND_NOTHING),
            decorate("sglang.srt.distributed.parallel_state:GroupCoordinator", _unconnected),
            # On a CPU, SGLang would pad the heads, bind threads and wait for the other process.
            replace(
                "sglang.srt.model_executor.model_runner:adjust_config_with_unaligned_cpu_tp",
                lambda config, *_: config,
            ),
            returning("sglang.srt.utils.numa_utils:init_threads_binding", "all"),
            # The first rank would send its seed, and the requests that are for every rank.
            replace(f"{_MANAGERS}.tp_worker:broadcast_pyobj", lambda seed, *_, **__: seed),
            returning(f"{_MANAGERS}.scheduler_components.request_receiver:broadcast_pyobj", []),
        ],
        variables=lambda case: {
            "SGLANG_USE_MESSAGE_QUEUE_BROADCASTER": False,
            "SGLANG_ENABLE_TP_MEMORY_INBALANCE_CHECK": False,  # Workers share the GPU.
        },
    ),
    "second_rank": Adapter(
        hooks=[seen_if("second_rank", lambda scheduler: releases.PARALLEL().attn_dp_rank)]
    ),
    "shared_head": Adapter(hooks=[seen_if("shared_head", _shares_the_head)]),
    # A toy model dispatches no token, so DeepEP's buffer is never made. Its MLP is the evidence.
    "experts": Adapter(
        hooks=[returning("sglang.srt.layers.moe.token_dispatcher.deepep:DeepEPBuffer.clean_buffer")]
    ),
}
