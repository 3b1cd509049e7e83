"""Graph capture and replay: a real CUDA graph on a GPU, a recording of operations on a CPU."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial, wraps
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from specdiff.harness.device.launches import note_replay, watching

P = ParamSpec("P")
T = TypeVar("T")


class Graph(Generic[T]):
    """Captures `forward`. Each replay refreshes the tensors in `outputs`."""

    def __init__(
        self,
        forward: Callable[[], T],
        device: torch.device,
        after_warm_up: Callable[[], None] | None = None,
    ) -> None:
        self._graph: torch.cuda.CUDAGraph | Recording
        if device.type != "cuda":
            with watching() as self._seen, Recording() as self._graph:
                self.outputs = forward()
            return
        with watching():
            forward()  # JIT kernels cannot be compiled during a capture.
        if after_warm_up:
            after_warm_up()
        self._graph = torch.cuda.CUDAGraph()
        with watching() as self._seen, _capturing(self._graph, _memory_keeper().pool()):
            self.outputs = forward()

    def replay(self) -> None:
        self._graph.replay()
        note_replay(self._seen)

    def allocated(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        """Those of the tensors whose memory a recorded graph took during its capture."""
        assert isinstance(self._graph, Recording)
        own = self._graph.storages_made({_storage(tensor) for tensor in tensors})
        return [tensor for tensor in tensors if _storage(tensor) in own]


@contextmanager
def _capturing(graph: torch.cuda.CUDAGraph, pool: Any = None) -> Iterator[None]:
    # Freeing an old graph would break the capture. torch.cuda.graph() collects garbage first,
    # which takes longer than a whole case; pausing the collector is enough.
    torch.cuda.synchronize()
    with torch.cuda.stream(_capture_stream()):
        gc.disable()
        graph.capture_begin(pool)
        try:
            yield
        finally:
            try:
                graph.capture_end()
            finally:
                gc.enable()
    torch.cuda.current_stream().wait_stream(_capture_stream())


@cache
def _memory_keeper() -> torch.cuda.CUDAGraph:
    """Keeps one memory pool alive for all graphs, as a server does."""
    graph = torch.cuda.CUDAGraph()
    with _capturing(graph):
        torch.zeros(1, device="cuda")
    return graph


@cache
def _capture_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


class Recording(TorchDispatchMode):
    """A CUDA graph for the CPU: records each operation with its buffers and Python scalars.

    Replay runs no Python of the backend's, so rebinding a tensor after capture has no effect.
    """

    active: "Recording | None" = None

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.operations: list[tuple[partial[Any], Any]] = []
        self._blanks: list[tuple[partial[Any], Any]] = []  # `empty` and its like: never run again
        self._skipping = False

    def __enter__(self) -> "Recording":
        Recording.active = self
        super().__enter__()  # type: ignore[no-untyped-call]
        return self

    def __exit__(self, *exception: object) -> None:
        Recording.active = None
        super().__exit__(*exception)  # type: ignore[no-untyped-call]

    def __torch_dispatch__(
        self, func: Any, types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        operation = partial(func, *args, **(kwargs or {}))
        result = operation()
        # In inference mode `to` and `reshape` arrive whole, and pass for views when they copy.
        aliases = func.is_view and all(
            _storage(leaf) == _storage(args[0]) for leaf in _leaves(result)
        )
        if not aliases:
            kept = self._blanks if "empty" in func.__name__ else self.operations
            kept.append((operation, result))
        return result

    def storages_made(self, among: set[int]) -> set[int]:
        made: set[int] = set()
        for operation, result in (*self.operations, *self._blanks):
            if given := among & _storages(result):
                made |= given - _storages((operation.args, operation.keywords))
        return made

    def skip_a_replay(self) -> None:
        self._skipping = True

    @torch.inference_mode()  # Some of its tensors may have been made in that mode.
    def replay(self) -> None:
        skipping, self._skipping = self._skipping, False
        for operation, captured in () if skipping else self.operations:
            result = operation()
            if result is captured:  # It works in place, or returns nothing.
                continue
            for old, new in zip(_leaves(captured), _leaves(result), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


def _storage(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _storages(values: Any) -> set[int]:
    return {_storage(leaf) for leaf in _leaves(values) if isinstance(leaf, torch.Tensor)}


def _leaves(result: Any) -> list[Any]:
    return [result] if isinstance(result, torch.Tensor) else tree_leaves(result)


def is_recording() -> bool:
    return Recording.active is not None


def as_kernel(function: Callable[P, T]) -> Callable[P, T]:
    """Makes a CPU function one recorded operation, which reads its tensors anew at each replay."""

    @wraps(function)
    def kernel(*args: P.args, **kwargs: P.kwargs) -> T:
        recording, Recording.active = Recording.active, None
        if recording is None:
            return function(*args, **kwargs)
        try:
            with _disable_current_modes():
                result = function(*args, **kwargs)
        finally:
            Recording.active = recording
        recording.operations.append((partial(function, *args, **kwargs), result))
        return result

    return kernel
