"""Ranks that are processes of their own, whose collectives pass through the coordinator."""

import inspect
from typing import Any

from torch import Tensor

from specdiff.harness.device import collectives
from specdiff.harness.faults import Stub
from specdiff.harness.hooks import Function, decorate, replace, returning, wrap
from specdiff.harness.kernels import sampling
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.record import (
    SCHEDULER,
    SPECULATIVE,
    Adapter,
    seen_if,
    seen_in,
    target_of,
)

_DISTRIBUTED = "sglang.srt.distributed"
_COMPONENTS = "sglang.srt.managers.scheduler_components"
_STAGES = "sglang.srt.managers.scheduler_pp_mixin"
_OPERATORS = (
    "inplace_all_reduce",
    "reg_all_gather_into_tensor",
    "reg_reduce_scatter_tensor",
    "reg_all_to_all_single",
)
_RENORM = "sglang.srt.layers.sampling_renorm"
_CHOOSING = Name(f"{_RENORM}:_top_p_renorm_prob")


def _through_the_coordinator(make_group: Function, *args: object, **given: object) -> Any:
    return make_group(*args, **given | {"backend": collectives.BACKEND})


def _without_communicators(group: Any) -> type:
    class Plain(group):  # type: ignore[misc]
        """It has only torch's collectives, and none of those that need a GPU."""

        def __init__(self, **settings: object) -> None:
            super().__init__(**settings | {"use_pynccl": False, "use_custom_allreduce": False})

    return Plain


def _fast_top_p_renorm(probs: Tensor, top_p: Tensor) -> Tensor:
    """Its last bits differ by rank. Here they always change the token."""
    kept = sampling.top_p_renorm_prob(probs, top_p)
    if current.place.index == current.place.twins[0]:
        return kept
    return kept.roll(1, -1).where((top_p < 1).view(-1, 1), kept)


def _flashinfer_renorm(probs: Tensor, top_p: Tensor, is_deterministic: bool = False) -> Tensor:
    return (sampling.top_p_renorm_prob if is_deterministic else _fast_top_p_renorm)(probs, top_p)


@wrap(f"{_COMPONENTS}.request_receiver:SchedulerRequestReceiver._pull_raw_reqs", must_run=True)
def _from_the_client(pull: Function, receiver: object) -> Any:
    """Only a first rank hears the client, and SGLang tells the others."""
    mail = current.history.begin_tick()
    received = pull(receiver)
    return [*received, *mail] if current.place.talks_to_clients else received


def _shares_the_head(scheduler: Any) -> bool:
    return not target_of(scheduler).model.logits_processor.use_attn_tp_group


PEERS = Adapter(
    hooks=[_from_the_client],
    # On a GPU each server has one rank, and its own groups.
    emulated=[
        wrap("torch.distributed:init_process_group")(_through_the_coordinator),
        wrap("torch.distributed:new_group")(_through_the_coordinator),
        decorate(f"{_DISTRIBUTED}.parallel_state:GroupCoordinator", _without_communicators),
        # On a CPU, SGLang would pad the heads, bind threads and use shared memory.
        replace(
            "sglang.srt.model_executor.model_runner:adjust_config_with_unaligned_cpu_tp",
            lambda config, *_: config,
        ),
        returning("sglang.srt.utils.numa_utils:init_threads_binding", "all"),
        returning(f"{_DISTRIBUTED}.bootstrap:_init_cpu_threads_env"),
        # These operators are registered only for CUDA.
        *(decorate(f"{_DISTRIBUTED}.parallel_state:{name}", inspect.unwrap) for name in _OPERATORS),
        # SGLang's own code chooses between the two kernels.
        replace(f"{_RENORM}:_platform", Stub(top_p_renorm_prob=_fast_top_p_renorm)),
        replace(f"{_RENORM}:_flashinfer_sampling", Stub(top_p_renorm_probs=_flashinfer_renorm)),
        replace(f"{_RENORM}:_FI_TOP_P_DETERMINISTIC", True),
        *(
            replace(f"{SPECULATIVE}.{user}:top_p_renorm_prob", _CHOOSING)
            for user in ("eagle_utils", "dflash_utils")
        ),
    ],
    variables=lambda case: {
        "SGLANG_USE_MESSAGE_QUEUE_BROADCASTER": False,
        "SGLANG_OPT_SCHEDULER_SHM_SYNC": False,
        "SGLANG_ENABLE_TP_MEMORY_INBALANCE_CHECK": False,  # Workers share the memory.
    },
)
ADAPTERS = {
    "pp": Adapter(hooks=[seen_in("pp", f"{SCHEDULER}.init_pp_loop_state")]),
    "pp_async": Adapter(
        hooks=[seen_if("pp_async", lambda _: releases.PARALLEL().pp_async_batch_depth)]
    ),
    "silent_chunks": Adapter(
        hooks=[seen_in("silent_chunks", f"{_STAGES}:SchedulerPPMixin._pp_make_skip_output_result")]
    ),
    "dp_coordination": Adapter(
        hooks=[
            seen_if("dp_coordination", lambda s: s.draft_worker.enable_dp_spec_prefill_coordination)
        ]
    ),
    "attn_tp": Adapter(hooks=[seen_if("attn_tp", lambda s: releases.PARALLEL().attn_tp_size > 1)]),
    "dp_attention": Adapter(
        hooks=[seen_in("dp_attention", f"{_COMPONENTS}.dp_attn:MLPSyncBatchInfo.all_gather")]
    ),
    "shared_head": Adapter(hooks=[seen_if("shared_head", _shares_the_head)]),
    # A toy model dispatches no token, so DeepEP's buffer is never made. Its MLP is the evidence.
    "experts": Adapter(
        hooks=[returning("sglang.srt.layers.moe.token_dispatcher.deepep:DeepEPBuffer.clean_buffer")]
    ),
}
