"""Watches SGLang's breakable prefill graphs, and lets it capture them on a CPU."""

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest import mock

from specdiff.harness.device.graph_pool import GraphPool
from specdiff.harness.device.graphs import Recording
from specdiff.harness.device.sightings import Sighting, note_replay
from specdiff.harness.lane import Lane
from specdiff.harness.sglang_adapter import releases

_EXECUTOR = "sglang.srt.model_executor"


@contextmanager
def prefill_graphs(lane: Lane, pool: GraphPool) -> Iterator[None]:
    graphs = importlib.import_module(f"{_EXECUTOR}.runner_backend.breakable_cuda_graph_backend")
    backend, replay = graphs.BreakableCudaGraphBackend, graphs.BreakableCudaGraphBackend.replay
    capture = backend.capture_one

    def pooled(graphs: object, key: object, *args: object, **kwargs: object) -> None:
        pool.add((id(graphs), key))
        capture(graphs, key, *args, **kwargs)

    def noted(graphs: object, key: object, *args: object, **kwargs: object) -> object:
        note_replay([Sighting("EXTEND")])
        pool.replaying((id(graphs), key))
        return replay(graphs, key, *args, **kwargs)

    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(backend, capture_one=pooled, replay=noted))
        for patch in () if lane.real else _emulation(graphs):
            stack.enter_context(patch)
        yield


def _emulation(graphs: Any) -> Iterator[Any]:
    runner = importlib.import_module(f"{_EXECUTOR}.runner.prefill_cuda_graph_runner")
    yield mock.patch.object(*releases.holder("_device_graph_cls"), return_value=_Segment)
    yield mock.patch.multiple(
        runner,
        graph_capture=lambda **_: nullcontext(SimpleNamespace(stream=None)),
        get_or_create_global_graph_capture_stream=lambda: None,
    )
    yield mock.patch.object(graphs, "get_or_create_global_graph_memory_pool", return_value=None)
    for name in ("model_runner", "model_runner_components.cuda_graph_setup"):
        caller = importlib.import_module(f"{_EXECUTOR}.{name}")
        capture = partial(_as_on_a_gpu, caller.capture_prefill_graph)
        yield mock.patch.object(caller, "capture_prefill_graph", capture)


def _as_on_a_gpu(capture: Callable[..., Any], *, model_runner: Any, **more: object) -> Any:
    with mock.patch.object(model_runner, "device", _DisguisedCPU("cpu")):
        return capture(model_runner=model_runner, **more)


class _DisguisedCPU(str):
    """Names the CPU to torch, but fails SGLang's test for it, after which it captures nothing."""

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return sys._getframe(1).f_code.co_name != "capture_prefill_graph" and str.__eq__(
            self, other
        )


class _Segment(Recording):
    def capture_begin(self, **pool_and_mode: object) -> None:
        self.__enter__()

    def capture_end(self) -> None:
        self.__exit__(None, None, None)
