"""Prefill graphs, and which batch sizes have a graph."""

import sys
from contextlib import nullcontext
from typing import Any

from specdiff.cases.features.graphs import decode_graph_sizes, prefill_graph_flags
from specdiff.harness.device.graphs import Recording
from specdiff.harness.device.launches import note_replay
from specdiff.harness.device.streams.tags import DeviceName
from specdiff.harness.faults import Stub
from specdiff.harness.hooks import Function, Hook, replace, returning, setting, wrap
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.record import Adapter, seen_if, target_of
from specdiff.harness.trace.events import Launched

EXECUTOR = "sglang.srt.model_executor"
FULL_GRAPHS = f"{EXECUTOR}.runner_backend.full_cuda_graph_backend:FullCudaGraphBackend"
NO_STREAM = nullcontext(Stub(stream=None))
_BREAKABLE = f"{EXECUTOR}.runner_backend.breakable_cuda_graph_backend"
_SEGMENTS = f"{EXECUTOR}.runner_backend_utils.breakable_cuda_graph.breakable_cuda_graph"
_CAPTURE = f"{EXECUTOR}.model_runner_components.cuda_graph_setup:capture_prefill_graph"
_DEVICE = Name(f"{EXECUTOR}.model_runner:ModelRunner.device")


def without_streams(runner: str) -> list[Hook]:
    return [
        returning(f"{EXECUTOR}.runner.{runner}:graph_capture", NO_STREAM),
        returning(f"{EXECUTOR}.runner.{runner}:get_or_create_global_graph_capture_stream"),
    ]


@wrap(f"{_BREAKABLE}:BreakableCudaGraphBackend.capture_one")
def _pooled(capture: Function, graphs: object, key: object, *args: Any, **kwargs: Any) -> None:
    current.history.graph_pool.add((id(graphs), key))
    capture(graphs, key, *args, **kwargs)


@wrap(f"{_BREAKABLE}:BreakableCudaGraphBackend.replay")
def _replayed(replay: Function, graphs: object, key: object, *args: Any, **kwargs: Any) -> Any:
    note_replay([Launched("EXTEND")])
    current.history.graph_pool.replaying((id(graphs), key))
    return replay(graphs, key, *args, **kwargs)


@wrap(_CAPTURE, everywhere=True)
def _as_on_a_gpu(capture: Function, *, model_runner: Any, **more: object) -> Any:
    with setting(_DEVICE, _DisguisedCPU("cpu"), on=model_runner):
        return capture(model_runner=model_runner, **more)


class _DisguisedCPU(DeviceName):
    """Names the CPU to torch, but fails SGLang's test for it, after which it captures nothing."""

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        tested = sys._getframe(1).f_code.co_name == Name(_CAPTURE).attribute
        return not tested and str.__eq__(self, other)


class _Segment(Recording):
    def capture_begin(self, **pool_and_mode: object) -> None:
        self.__enter__()

    def capture_end(self) -> None:
        self.__exit__(None, None, None)


def _has_full_prefill_graphs(scheduler: Any) -> bool:
    graphs = target_of(scheduler).prefill_cuda_graph_runner
    return isinstance(getattr(graphs, "backend", None), Name(FULL_GRAPHS).get())


def _has_these_sizes(scheduler: Any) -> bool:
    graphs = target_of(scheduler).decode_cuda_graph_runner  # A prefill server has none.
    return bool(graphs) and list(graphs.capture_bs) == decode_graph_sizes(current.case)


def _never_pads(scheduler: Any) -> Any:
    return (graphs := target_of(scheduler).decode_cuda_graph_runner) and graphs.disable_padding


ADAPTERS = {
    "prefill_graph": Adapter(
        hooks=[_pooled, _replayed],
        emulated=[
            returning(f"{_SEGMENTS}:_device_graph_cls", _Segment),
            replace(f"{_SEGMENTS}:_weak_ref_if_tensor", lambda kept: kept),
            returning(f"{_BREAKABLE}:get_or_create_global_graph_memory_pool"),
            *(*without_streams("prefill_cuda_graph_runner"), _as_on_a_gpu),
        ],
        flags=prefill_graph_flags,
    ),
    "full_prefill_graph": Adapter(hooks=[seen_if("full_prefill_graph", _has_full_prefill_graphs)]),
    "small_graphs": Adapter(hooks=[seen_if("small_graphs", _has_these_sizes)]),
    "every_graph": Adapter(hooks=[seen_if("every_graph", _has_these_sizes)]),
    "no_graph_padding": Adapter(hooks=[seen_if("no_graph_padding", _never_pads)]),
}
