"""Plays the other rank of DP attention, of which a scheduler learns only batch sizes."""

import dataclasses
import importlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any
from unittest import mock

import torch
from sglang.srt.distributed import parallel_state
from sglang.srt.environ import envs
from sglang.srt.managers import tp_worker
from sglang.srt.model_executor import model_runner
from sglang.srt.model_executor.forward_batch_info import ForwardMode
from sglang.srt.utils import numa_utils
from torch import Tensor

from specdiff.cases.case import Case
from specdiff.cases.choices import SeededChooser
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.loop.client import Client
from specdiff.harness.sglang_adapter.loop.process_groups import groups_that_send_nothing

PREFILL_PERCENT, DECODE_PERCENT = 20, 75


class _Unconnected(parallel_state.GroupCoordinator):  # type: ignore[misc]
    """A group without the communicators that would wait for the other rank's GPU."""

    def __init__(self, **settings: object) -> None:
        super().__init__(**settings | {"use_pynccl": False, "use_custom_allreduce": False})

    def all_reduce(self, own: Tensor) -> Tensor:
        return own

    def all_gather_into_tensor(self, output: Tensor, own: Tensor) -> None:
        """The other rank's rows are zeros."""
        output.zero_().view(self.world_size, *own.shape)[self.rank_in_group].copy_(own)

    def all_gather(self, own: Tensor, dim: int = -1) -> Tensor:
        """Of logits. Each rank has the whole of the toy's head, and SGLang cuts the second off."""
        return torch.cat([own] * self.world_size, dim)


@contextmanager
def other_rank(case: Case, client: Client) -> Iterator[None]:
    """Makes up the other rank's batches, for as long as this rank has requests."""
    module = importlib.import_module("sglang.srt.managers.scheduler_components.dp_attn")
    receiver = importlib.import_module("sglang.srt.managers.scheduler_components.request_receiver")
    gather, asked = module.MLPSyncBatchInfo.all_gather, set[int]()

    def gathered(own: Any, device: str, **how: object) -> None:
        # In each tick the ranks first ask whether any prefills, and then what each decodes.
        other = _batch_of(own, case, client, of_prefills=client.tick not in asked)
        asked.add(client.tick)
        rows = [
            getattr(info, releases.spelling("_get_local_tensor"))(device) for info in (own, other)
        ]
        both = torch.cat(rows[::-1] if rank_of(case) else rows)
        with mock.patch.object(module, "exchange_sync_rows", lambda out, *_, **__: out.copy_(both)):
            gather(own, device, **how)

    with (
        mock.patch.object(module.MLPSyncBatchInfo, "all_gather", gathered),
        # On a CPU, SGLang would pad the heads, bind threads and wait for the other process.
        mock.patch.object(
            model_runner, "adjust_config_with_unaligned_cpu_tp", lambda config, *_: config
        ),
        mock.patch.object(numa_utils, "init_threads_binding", return_value="all"),
        mock.patch.multiple(torch.distributed, **groups_that_send_nothing()),
        mock.patch.object(parallel_state, "GroupCoordinator", _Unconnected),
        _without_deep_ep() if "experts" in case.switches else nullcontext(),
        # The first rank would send its seed, and the requests that are for every rank.
        mock.patch.object(tp_worker, "broadcast_pyobj", lambda seed, *_, **__: seed),
        mock.patch.object(receiver, "broadcast_pyobj", return_value=[]),
        envs.SGLANG_USE_MESSAGE_QUEUE_BROADCASTER.override(False),
        envs.SGLANG_ENABLE_TP_MEMORY_INBALANCE_CHECK.override(False),  # Workers share the GPU.
    ):
        yield


def _without_deep_ep() -> AbstractContextManager[object]:
    """A toy model dispatches no token, so DeepEP's buffer is never made."""
    return mock.patch("sglang.srt.layers.moe.token_dispatcher.deepep.DeepEPBuffer.clean_buffer")


def rank_of(case: Case) -> int:
    return int("second_rank" in case.switches)


def drafts_alone(worker: Any) -> bool:
    """Whether SGLang gives each rank the whole of this worker's draft."""
    layout = getattr(worker, "draft_parallel_layout", None) or worker.draft_worker.parallel_layout
    return bool(layout.local_dp)


def _batch_of(own: Any, case: Case, client: Client, *, of_prefills: bool) -> Any:
    chooser = SeededChooser(case.seed, "other rank", client.tick, of_prefills)
    busy = client.is_waiting and chooser.chance(PREFILL_PERCENT if of_prefills else DECODE_PERCENT)
    requests = busy * chooser.integer(1, case.max_running or len(case.requests))
    longest = min(case.prefill_chunk or case.context_len, case.context_len)
    mode = "IDLE" if not busy else "EXTEND" if of_prefills else "DECODE"
    return dataclasses.replace(
        own,
        num_tokens=max(requests, chooser.integer(1, longest)) if mode == "EXTEND" else requests,
        num_tokens_for_logprob=requests,
        is_extend_in_batch=mode == "EXTEND",
        local_forward_mode=ForwardMode[mode].value,
        can_run_decode_cuda_graph=mode != "EXTEND" and case.execution == "graph",
        can_run_draft_cuda_graph=True,
        can_run_prefill_cuda_graph=case.prefill_graph,
    )
