"""EAGLE, the algorithms that are built on its worker, and their options."""

from typing import Any

from torch import Tensor

from specdiff.harness.hooks import Function, replace, returning, setting, wrap
from specdiff.harness.kernels import sampling
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.on_cuda import checked_as_on_cuda
from specdiff.harness.sglang_adapter.features.record import (
    SPECULATIVE,
    Adapter,
    after,
    seen_as_worker,
    seen_if,
    seen_in,
)
from specdiff.harness.trace.events import Proposed

_UTILITIES, _LAYERED = f"{SPECULATIVE}.spec_utils", f"{SPECULATIVE}.multi_layer_eagle"
_LAYERED_GRAPHS = f"{_LAYERED}_draft_extend_cuda_graph_runner"
_CHAINED = Name(f"{_LAYERED}_worker_v2:MultiLayerEagleDraftWorker.chain_mtp_hidden_states")
_ONE_GRAPH = Name(f"{_LAYERED_GRAPHS}:OneGraphMultiLayerEagleMultiStepDraftExtendCudaGraphRunner")
_FUSED_SAMPLERS = [f"{user}:sampling_softmax_sample" for user in (_UTILITIES, _LAYERED_GRAPHS)]
_CONTROLLER = f"{SPECULATIVE}.adaptive_runtime_state:AdaptiveController"
_WORKERS = {
    "eagle": "eagle_worker_v2:EAGLEWorkerV2",
    "eagle3": "eagle_worker_v2:EAGLEWorkerV2",
    "standalone": "standalone_worker_v2:StandaloneWorkerV2",
    "multi_layer": "multi_layer_eagle_worker_v2:MultiLayerEagleWorkerV2",
    "frozen_kv_mtp": "frozen_kv_mtp_worker_v2:FrozenKVMTPWorkerV2",
}


@wrap(f"{SPECULATIVE}.eagle_utils:chain_speculative_sampling_triton")
def _proposed(sample: Function, *, candidates: Tensor, draft_probs: Tensor, **more: object) -> Any:
    drafts = candidates[:, 1:, None].long()
    chances = draft_probs[: len(drafts), : drafts.shape[1]].gather(2, drafts)
    current.write(Proposed(drafts[..., 0].tolist(), chances[..., 0].tolist()))
    return sample(candidates=candidates, draft_probs=draft_probs, **more)


def _draft(scheduler: Any) -> Any:
    """On a pipeline's first stage, there is none."""
    return scheduler.draft_worker and scheduler.draft_worker.draft_worker


def _extend_graphs(scheduler: Any) -> Any:
    return _draft(scheduler) and _draft(scheduler).cuda_graph_runner_for_draft_extend


def _has_graph_per_step(scheduler: Any) -> bool:
    return bool(graphs := _extend_graphs(scheduler)) and not isinstance(graphs, _ONE_GRAPH.get())


ADAPTERS = {
    **{name: Adapter(hooks=[seen_as_worker(name, place)]) for name, place in _WORKERS.items()},
    "rejection": Adapter(
        hooks=[
            _proposed,
            seen_in("rejection", f"{_UTILITIES}:sample_draft_proposal", everywhere=True),
        ],
        # Beside deterministic inference, it asks for CUDA.
        emulated=[checked_as_on_cuda("_handle_eagle_family")],
    ),
    "adaptive": Adapter(hooks=[seen_in("adaptive", f"{_CONTROLLER}.on_verify_complete")]),
    "token_map": Adapter(
        hooks=[seen_if("token_map", lambda s: _draft(s) and _draft(s).hot_token_id is not None)]
    ),
    # SGLang goes by a list of architectures.
    "chained": Adapter(
        hooks=[after("init_memory_pools", lambda s: setting(_CHAINED, True, on=_draft(s)))]
    ),
    "eager_draft_extend": Adapter(
        hooks=[seen_if("eager_draft_extend", lambda s: not _extend_graphs(s))]
    ),
    "graph_per_step": Adapter(hooks=[seen_if("graph_per_step", _has_graph_per_step)]),
    "fused_draft_sample": Adapter(
        hooks=[seen_in("fused_draft_sample", place) for place in _FUSED_SAMPLERS],
        emulated=[
            returning(f"{_UTILITIES}:can_softmax_sample", True),
            *(replace(place, sampling.softmax_sample) for place in _FUSED_SAMPLERS),
        ],
    ),
}
