"""Makes SGLang's speculative loop take a GPU's paths on a CPU, and taps its graphs on a GPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from sglang.kernels.ops.speculative import spec_tree
from sglang.srt.managers import overlap_utils, utils
from sglang.srt.managers import scheduler as scheduling
from sglang.srt.model_executor.forward_batch_info import ForwardMode
from sglang.srt.model_executor.model_runner_components import cuda_graph_setup
from sglang.srt.model_executor.runner import decode_cuda_graph_runner
from sglang.srt.model_executor.runner_backend.full_cuda_graph_backend import FullCudaGraphBackend
from sglang.srt.speculative import dflash_utils, eagle_utils
from sglang.srt.utils import common

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.device.cpu_torch import CPUTorch
from specdiff.harness.device.graph_pool import GraphPool
from specdiff.harness.device.graphs import Graph, is_recording
from specdiff.harness.device.sightings import Sighting, note_replay, watching
from specdiff.harness.kernels import sampling
from specdiff.harness.kernels.taps import Logged, check_launches, logging_launches
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.loop.process_groups import groups_that_send_nothing
from specdiff.harness.sglang_adapter.seams import pretend_hardware


@cache
def emulate_loop(architecture: Architecture) -> None:
    for module in ("sglang.srt.server_args", "sglang.srt.arg_groups.overrides"):
        pretend_hardware(module, architecture)
    releases.replace("_disable_overlap_schedule_for_cpu", lambda server_args: None)
    common.parse_lscpu_topology = lambda: [(0, 0, 0, 0)]  # It would run lscpu twenty times.
    scheduling.initialize_bf16_gemm_config = lambda *args: None  # On Blackwell it loads CuTe.
    _tree_kernels()
    _sampling_kernels()
    # Each of Gloo's groups has a socket and threads, and ending them takes a fifth of a second.
    vars(torch.distributed).update(groups_that_send_nothing())
    overlap_utils.torch = utils.torch = CPUTorch()  # They pin memory.
    vars(torch.cuda).update(Stream=torch.cpu.Stream, current_stream=torch.cpu.current_stream)
    torch.cpu.Stream.synchronize = lambda self: None  # type: ignore[attr-defined]
    for device in (torch.cpu, torch.cuda):
        vars(device).update(is_current_stream_capturing=is_recording)
    # A result's copy on the host must outlive the next replay of the graph that gave it.
    releases.replace("_async_d2h", torch.clone)
    ForwardMode.is_cpu_graph = ForwardMode.is_cuda_graph
    releases.replace("_uses_cpu_graph_attention_backend", lambda self: True)
    cuda_graph_setup.CPUGraphRunner = _CudaGraphRunner
    FullCudaGraphBackend.capture_session = lambda self, stream: nullcontext()
    decode_cuda_graph_runner.graph_capture = lambda **_: nullcontext(SimpleNamespace(stream=None))
    decode_cuda_graph_runner.get_or_create_global_graph_capture_stream = lambda: None


class _CudaGraphRunner:
    """Makes the graph runner that the model runner would choose on a GPU."""

    def __new__(cls, model_runner: Any) -> Any:
        return releases.lookup("_decode_cuda_graph_runner_cls")(model_runner)(model_runner)


def _tree_kernels() -> None:
    """SGLang's Triton tree kernels stand in for its compiled ones."""
    home = spec_tree if hasattr(spec_tree, "verify_tree_greedy_triton") else eagle_utils

    def verify(**arguments: object) -> None:
        spelled = {name.replace("retrive", "retrieve"): value for name, value in arguments.items()}
        home.verify_tree_greedy_triton(**spelled)

    home.sgl_build_tree_kernel_efficient = home.sgl_build_tree_kernel_triton
    compiled = releases.module("sglang.kernels.ops.speculative.tree", "sgl_kernel")
    vars(compiled).update(verify_tree_greedy=verify)


def _sampling_kernels() -> None:
    """SGLang's torch code for penalties stands in for its compiled kernels."""
    if penalties := releases.holder("_has_verify_kernel")[0]:
        releases.replace("_has_verify_kernel", False)
        setattr(penalties, releases.spelling("_is_cuda"), False)
    names = ("top_p_renorm_prob", "top_k_renorm_prob", "tree_speculative_sampling_target_only")
    for user in (eagle_utils, dflash_utils, releases.module("sgl_kernel")):
        vars(user).update({name: getattr(sampling, name) for name in names})


@contextmanager
def checking_replays() -> Iterator[None]:
    """Checks a graph's captured launches again after each replay, which runs no Python."""
    capture_one, replay = FullCudaGraphBackend.capture_one, FullCudaGraphBackend.replay
    captured: dict[tuple[int, object], list[Logged]] = {}
    seen: dict[tuple[int, object], set[Sighting]] = {}

    def capture(backend: Any, key: object, forward: Callable[[], object], **hooks: object) -> None:
        def logged() -> object:
            with (
                logging_launches() as captured[id(backend), key],
                watching() as seen[id(backend), key],
            ):
                return forward()

        capture_one(backend, key, logged, **hooks)

    def checked(backend: Any, key: object, *args: object, **kwargs: object) -> object:
        outputs = replay(backend, key, *args, **kwargs)
        check_launches(captured[id(backend), key])
        note_replay(seen[id(backend), key])
        return outputs

    with mock.patch.multiple(FullCudaGraphBackend, capture_one=capture, replay=checked):
        yield


@contextmanager
def capturing_on_the_cpu(scheduler: Any, case: Case) -> Iterator[None]:
    """Makes SGLang build its CUDA graph runners on a CPU, where by default it builds none."""
    capture = FullCudaGraphBackend.capture_one

    def warmed_up(
        backend: Any, key: object, forward: Callable[[], object], **hooks: object
    ) -> None:
        if ALGORITHMS[case.algorithm].drafts_blocks:  # Only these make buffers in a first pass.
            forward()
        capture(backend, key, forward, **hooks)

    compiling = SimpleNamespace(capture=SimpleNamespace(enable_torch_compile=True))
    with (
        mock.patch.object(FullCudaGraphBackend, "capture_one", warmed_up),
        mock.patch.object(scheduler.tp_worker, "device", "cuda"),
        mock.patch.object(cuda_graph_setup, "get_flags", return_value=compiling),
    ):
        yield


@contextmanager
def recording_graphs(pool: GraphPool) -> Iterator[None]:
    """Stands in for the capture of a whole pass."""
    replay = FullCudaGraphBackend.replay

    def record(backend: Any, key: object, forward: Callable[[], object], **_hooks: object) -> None:
        pool.add(graph := Graph(forward, torch.device("cpu")))
        getattr(backend, releases.spelling("_graphs"))[key] = graph
        getattr(backend, releases.spelling("_outputs"))[key] = graph.outputs

    def pooled(backend: Any, key: object, *args: object, **kwargs: object) -> object:
        pool.replaying(getattr(backend, releases.spelling("_graphs"))[key])
        return replay(backend, key, *args, **kwargs)

    with mock.patch.multiple(FullCudaGraphBackend, capture_one=record, replay=pooled):
        yield
