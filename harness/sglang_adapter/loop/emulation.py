"""Makes SGLang's speculative loop take a GPU's paths on a CPU."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import Any

import torch

from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.device.cpu_torch import CPUTorch
from specdiff.harness.device.graphs import Graph, is_recording
from specdiff.harness.device.streams import clocks
from specdiff.harness.faults import Stub
from specdiff.harness.hooks import (
    Function,
    Hook,
    patch_library,
    replace,
    replace_in,
    returning,
    setting,
    wrap,
)
from specdiff.harness.kernels import sampling, trees
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.graphs import EXECUTOR, FULL_GRAPHS, without_streams
from specdiff.harness.sglang_adapter.features.record import SCHEDULER, SPECULATIVE
from specdiff.harness.sglang_adapter.loop.process_groups import GROUPS_THAT_SEND_NOTHING
from specdiff.harness.sglang_adapter.stand_ins import hardware_answers

_MANAGERS, _KERNELS = "sglang.srt.managers", "sglang.kernels.ops.speculative"
_SETUP = f"{EXECUTOR}.model_runner_components.cuda_graph_setup"
_RUNNER = f"{EXECUTOR}.model_runner:ModelRunner"
_MODE = f"{EXECUTOR}.forward_batch_info:ForwardMode"
_GRAPH_RUNNER_CLASS = Name(f"{_RUNNER}._decode_cuda_graph_runner_cls")
_IS_CUDA_GRAPH = Name(f"{_MODE}.is_cuda_graph")
_BUILD_TREE = Name(f"{_KERNELS}.spec_tree:sgl_build_tree_kernel_triton")
_VERIFY_TREE = Name(f"{_KERNELS}.spec_tree:verify_tree_greedy_triton")
_GRAPHS, _OUTPUTS = Name(f"{FULL_GRAPHS}._graphs"), Name(f"{FULL_GRAPHS}._outputs")
_WORKER_DEVICE = Name(f"{_MANAGERS}.tp_worker:TpModelWorker.device")
_FLAGS = Name(f"{_SETUP}:get_flags")
_SAMPLERS = ("top_p_renorm_prob", "top_k_renorm_prob", "tree_speculative_sampling_target_only")


class _CudaGraphRunner:
    """Makes the graph runner that the model runner would choose on a GPU."""

    def __new__(cls, model_runner: Any) -> Any:
        return _GRAPH_RUNNER_CLASS(model_runner)(model_runner)


def _build_tree(*arguments: Any) -> None:
    trees.check_build(*arguments)
    _BUILD_TREE(*arguments)


def _verify_tree(**arguments: Any) -> None:
    trees.check_verify(**arguments)
    _VERIFY_TREE(**{name.replace("retrive", "retrieve"): v for name, v in arguments.items()})


@wrap(f"{SCHEDULER}.init_all_cuda_graphs", must_run=True)
def _capturing(capture: Function, scheduler: Any) -> None:
    """Makes SGLang build its CUDA graph runners on a CPU, where by default it builds none."""
    compiling = Stub(capture=Stub(enable_torch_compile=True))
    with (
        setting(_WORKER_DEVICE, "cuda", on=scheduler.tp_worker),
        setting(_FLAGS, lambda: compiling),
    ):
        capture(scheduler)


def _record(graphs: Any, key: object, forward: Callable[[], object], **hooks: object) -> None:
    current.history.graph_pool.add(graph := Graph(forward, torch.device("cpu")))
    getattr(graphs, _GRAPHS.attribute)[key] = graph
    getattr(graphs, _OUTPUTS.attribute)[key] = graph.outputs


@wrap(f"{FULL_GRAPHS}.replay")
def _pooled(replay: Function, graphs: Any, key: object, *args: object, **kwargs: object) -> object:
    current.history.graph_pool.replaying(getattr(graphs, _GRAPHS.attribute)[key])
    return replay(graphs, key, *args, **kwargs)


_LOOP = [
    returning("sglang.srt.arg_groups.speculative_hook:_disable_overlap_schedule_for_cpu"),
    returning(f"{_MANAGERS}.scheduler:initialize_bf16_gemm_config"),  # On Blackwell it loads CuTe.
    # SGLang's Triton kernels for trees, and its torch code for penalties, stand in for its own.
    replace(f"{_KERNELS}.spec_tree:sgl_build_tree_kernel_efficient", _build_tree),
    replace(f"{_KERNELS}.tree:verify_tree_greedy", _verify_tree),
    *replace_in("sglang.srt.sampling.penalties", _has_verify_kernel=False, _is_cuda=False),
    *(
        replace(f"{user}:{name}", getattr(sampling, name))
        for user in (f"{SPECULATIVE}.eagle_utils", f"{SPECULATIVE}.dflash_utils", "sgl_kernel")
        for name in _SAMPLERS
    ),
    replace(f"{_MANAGERS}.overlap_utils:torch", CPUTorch()),  # These two pin memory.
    replace(f"{_MANAGERS}.utils:torch", CPUTorch()),
    *replace_in("torch.cuda", **clocks.MODULE, device=nullcontext),
    *replace_in("torch.cpu", **clocks.MODULE),
    replace("torch.cuda:is_current_stream_capturing", is_recording),
]
_NO_GLOO = (returning("torch.distributed:monitored_barrier"),)
_WITH_GRAPHS = [
    replace(f"{_MODE}.is_cpu_graph", lambda mode: _IS_CUDA_GRAPH(mode)),
    returning(f"{_RUNNER}._uses_cpu_graph_attention_backend", True),
    replace(f"{_SETUP}:CPUGraphRunner", _CudaGraphRunner),
    returning(f"{FULL_GRAPHS}.capture_session", nullcontext()),
    replace(f"{FULL_GRAPHS}.capture_one", _record),
    *(*without_streams("decode_cuda_graph_runner"), _pooled, _capturing),
]


@cache
def emulation(architecture: Architecture, execution: str, *, alone: bool = True) -> list[Hook]:
    patch_library(torch.cpu, is_current_stream_capturing=is_recording)
    askers = ("sglang.srt.server_args", "sglang.srt.arg_groups.overrides")
    answers = [hook for module in askers for hook in hardware_answers(module, architecture)]
    # Each of Gloo's groups has a socket and threads, and ending them takes a fifth of a second.
    groups = GROUPS_THAT_SEND_NOTHING if alone else _NO_GLOO
    return [*answers, *groups, *_LOOP, *(_WITH_GRAPHS if execution == "graph" else ())]
