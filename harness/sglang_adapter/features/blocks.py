"""DFLASH and DSPARK, and their options."""

from typing import Any

from torch import Tensor

from specdiff.cases.features.blocks import verify_budget
from specdiff.harness.device.cpu_torch import CPUTorch
from specdiff.harness.device.streams.placement import unwatched
from specdiff.harness.hooks import Function, replace, wrap
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.graphs import FULL_GRAPHS
from specdiff.harness.sglang_adapter.features.on_cuda import checked_as_on_cuda
from specdiff.harness.sglang_adapter.features.record import (
    SCHEDULER,
    SPECULATIVE,
    Adapter,
    after,
    seen_as_worker,
    seen_if,
    seen_in,
)
from specdiff.harness.trace.events import Estimated, Selected

_DFLASH = "dflash_worker_v2:DFlashWorkerV2"
_DSPARK = "dspark_components.dspark_worker_v2:DSparkWorkerV2"


@wrap(f"{FULL_GRAPHS}.capture_one")
def _warmed_up(capture: Function, graphs: Any, key: Any, forward: Function, **more: object) -> None:
    forward()  # Only these algorithms make buffers in a first pass.
    capture(graphs, key, forward, **more)


@wrap(f"{SPECULATIVE}.dflash_draft_ring:draft_kv_ring_unsupported_reason")
def _ring_on_cuda(why_not: Function, *args: object, **given: object) -> Any:
    return why_not(*args, **given | {"is_cuda": True})


@wrap(f"{SPECULATIVE}.{_DFLASH}.prewarm_sampling")
def _prewarmed(own: Function, worker: Any) -> Any:
    """Its own would sample once, only to measure memory. That takes minutes to compile."""
    return worker.target_worker.model_runner.prewarm_sampling()


def _share_the_ring(scheduler: Any) -> None:
    worker = scheduler.draft_worker
    if current.place.is_last_stage and not current.case.has_real_models:
        worker.draft_model.ring = releases.newer(worker, "draft_kv_ring")


@wrap(f"{SCHEDULER}.run_batch")
def _selected(run: Function, scheduler: Any, batch: Any, *args: Any, **kwargs: Any) -> Any:
    steps = not batch.forward_mode.is_extend()
    result = run(scheduler, batch, *args, **kwargs)
    if steps and batch.reqs:
        with unwatched():
            told = scheduler.draft_worker.draft_model.candidate_selector.greedy.tolist()
        current.write(Selected(dict(zip(current.history.indices(batch.reqs), told, strict=False))))
    return result


@wrap(f"{SPECULATIVE}.online_acceptance_estimator:OnlineAcceptanceEstimator.observe")
def _estimated(observe: Function, estimator: object, **rows: Tensor) -> None:
    current.saw("online_estimator")
    current.write(Estimated(list(map(len, rows.values()))))
    observe(estimator, **rows)


def _force_the_budget(scheduler: Any) -> None:
    """Otherwise it comes from a table of measured speeds."""
    scheduler.draft_worker.set_dspark_forced_budget_frac(verify_budget(current.case))


def _proposes_eagerly(scheduler: Any) -> bool:
    return current.place.is_last_stage and not scheduler.draft_worker._draft_sampler


_ON_A_CPU = [
    _warmed_up,
    *(
        replace(f"{SPECULATIVE}.{module}:torch", CPUTorch())
        for module in ("dflash_aux_graph_runner", "dflash_worker_v2", "dflash_info_v2")
    ),
]
ADAPTERS = {
    "dflash": Adapter(
        hooks=[
            *(seen_as_worker("dflash", _DFLASH), _prewarmed),
            after("init_memory_pools", _share_the_ring),
        ],
        emulated=[checked_as_on_cuda("_handle_dflash"), _ring_on_cuda, *_ON_A_CPU],
    ),
    "dspark": Adapter(
        hooks=[seen_as_worker("dspark", _DSPARK)],
        emulated=[checked_as_on_cuda("_handle_dspark"), *_ON_A_CPU],
    ),
    "aux_stream": Adapter(
        hooks=[seen_in("aux_stream", f"{SPECULATIVE}.{_DFLASH}._replay_aux_overlapped")]
    ),
    "selector": Adapter(hooks=[_selected]),
    "ragged": Adapter(hooks=[_estimated, after("__init__", _force_the_budget)]),
    "eager_proposal": Adapter(hooks=[seen_if("eager_proposal", _proposes_eagerly)]),
}
