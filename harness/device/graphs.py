"""Graph capture and replay: a real CUDA graph on a GPU, a recording of operations on a CPU."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial, wraps
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch._C import DisableTorchFunction
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from specdiff.harness.device.launches import note_replay, watching
from specdiff.harness.device.streams import sites
from specdiff.harness.device.streams.clocks import Event
from specdiff.harness.device.streams.launching import Touch, declare, launch, touches_of
from specdiff.harness.device.streams.placement import Placement
from specdiff.harness.device.streams.races import Checker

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
        with DisableTorchFunction():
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


class _Operation:
    """One operator or kernel of a recorded graph, with the tensors that hold its result."""

    def __init__(self, run: "partial[Any]", result: Any, *, is_kernel: bool = False) -> None:
        self.run, self.result, self._is_kernel = run, result, is_kernel
        self._site = sites.running()
        # Python's own operations say what it touches.
        self._is_python = getattr(run.func, "namespace", "") != "aten"
        self._touches: list[Touch] | None = None

    def replay(self) -> None:
        mode = Placement.active
        if self._is_python:
            result = launch(self.run, self._site) if self._is_kernel else self.run()
        with DisableTorchFunction():
            if not self._is_python:
                if mode:
                    mode.checker.begin(self._site)
                result = self.run()
            if result is not self.result:  # Otherwise it works in place, or returns nothing.
                for old, new in zip(_leaves(self.result), _leaves(result), strict=True):
                    if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                        old.copy_(new)
                        if self._is_python:
                            declare([old], writes=True)
            if mode and mode.checker.watching and not self._is_python:
                self._tell(mode.checker)

    def _tell(self, checker: Checker) -> None:
        if (touches := self._touches) is None:
            touches, varies = touches_of(self.run, self.result)
            self._touches = None if varies else touches
        for touch in touches:
            checker.touch(*touch)


class Recording(TorchDispatchMode):
    """A CUDA graph for the CPU: records each operation with its buffers and Python scalars.

    Replay runs no Python of the backend's, so rebinding a tensor after capture has no effect.
    """

    active: "Recording | None" = None

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.operations: list[_Operation] = []
        self._blanks: list[_Operation] = []  # `empty` and its like: never run again
        self._skipping = False

    def __enter__(self) -> "Recording":
        Recording.active, Event.capturing = self, self._add_event
        super().__enter__()  # type: ignore[no-untyped-call]
        return self

    def __exit__(self, *exception: object) -> None:
        Recording.active = Event.capturing = None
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
            kept.append(_Operation(operation, result))
        return result

    def _add_event(self, action: Callable[[], None]) -> None:
        self.operations.append(_Operation(partial(action), None))

    def storages_made(self, among: set[int]) -> set[int]:
        made: set[int] = set()
        for operation in (*self.operations, *self._blanks):
            if given := among & _storages(operation.result):
                made |= given - _storages((operation.run.args, operation.run.keywords))
        return made

    def skip_a_replay(self) -> None:
        self._skipping = True

    @torch.inference_mode()  # Some of its tensors may have been made in that mode.
    def replay(self) -> None:
        skipping, self._skipping = self._skipping, False
        for operation in () if skipping else self.operations:
            operation.replay()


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
        run = partial(function, *args, **kwargs)
        if recording is None:
            return launch(run)
        try:
            with _disable_current_modes():
                result = launch(run)
        finally:
            Recording.active = recording
        recording.operations.append(_Operation(run, result, is_kernel=True))
        return result

    return kernel


def as_pure_kernel(function: Callable[P, T]) -> Callable[P, T]:
    """A quicker `as_kernel`, for one that reads the whole of its arguments and changes none."""

    @wraps(function)
    def declared(*args: P.args, **kwargs: P.kwargs) -> T:
        with DisableTorchFunction():
            declare((*args, *kwargs.values()))
            return function(*args, **kwargs)

    return as_kernel(declared)
