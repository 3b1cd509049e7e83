"""Tells SGLang's code under test that it is on CUDA, so that a CPU takes the same branches."""

import sys
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any, NoReturn

import msgspec
import torch

from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.markers import ONE_SAMPLING_PIPELINE
from specdiff.harness.faults import HarnessFault
from specdiff.harness.sglang_adapter import releases

# Outside these, being on CUDA means loading GEMM, MoE, sampling and communication libraries.
ON_CUDA = (
    *("sglang.srt.speculative", "sglang.srt.mem_cache", "sglang.srt.managers"),
    *("sglang.srt.model_executor", "sglang.srt.layers.attention"),
    *("sglang.srt.layers.radix_attention", "sglang.srt.layers.logits_processor"),
    *("sglang.srt.sampling", "sglang.kernels.ops.speculative", "sglang.kernels.ops.kvcache"),
    *("sglang.kernels.ops.attention", "sglang.kernels.ops.memory", "sglang.kernels.ops.mamba"),
)
_HOOKS = "sglang.srt.arg_groups.overrides"  # They choose a sparse model's kernels.
_MULTIPROCESSORS = {Architecture.HOPPER: 132, Architecture.BLACKWELL: 148, Architecture.SM120: 170}


def take_cuda_branches(architecture: Architecture) -> None:
    """Answers SGLang's device checks with CUDA. Call it first: modules check when imported."""
    capability, count = architecture.capability, _MULTIPROCESSORS[architecture]
    major, minor = capability
    properties = SimpleNamespace(major=major, minor=minor, multi_processor_count=count)
    cuda: Any = torch.cuda
    cuda.get_device_capability = _answering(capability, cuda.get_device_capability, _HOOKS)
    cuda.get_device_properties = _answering(properties, cuda.get_device_properties)
    tensor: Any = torch.Tensor
    tensor.is_cuda = property(_answering(True, lambda tensor: False))
    tensor.record_stream = lambda tensor, stream: None
    utilities = releases.module("sglang.srt.utils")
    answers = {"is_cuda": True, "get_device_core_count": count, "get_device_capability": capability}
    answers["get_device_sm"] = 10 * major + minor
    for name, answer in answers.items():
        question = getattr(utilities, name)
        _replace_everywhere(question, _answering(answer, question))
    flags = {"_is_cuda", releases.spelling("_is_cuda")}  # A branch may rename only some.
    for name, module in list(sys.modules.items()):
        if _is_on_cuda(name):
            vars(module).update(dict.fromkeys(flags & vars(module).keys(), True))
    if jit := releases.module("sglang.kernels.jit.utils", "sglang.jit_kernel.utils"):
        _replace_everywhere(jit.load_jit, _refuse_to_compile)
    platform = getattr(releases.module("sglang.srt.platforms"), "current_platform", None)
    if platform and hasattr(getattr(platform, "capabilities", None), "supports_triton"):
        platform.capabilities = msgspec.structs.replace(
            platform.capabilities, supports_triton=True, graph_capture=True
        )


def _is_on_cuda(module: str) -> bool:
    return module.startswith(ON_CUDA) and not module.startswith(_not_emulated())


@cache
def _not_emulated() -> tuple[str, ...]:
    """Backends with no stand-ins, which the draft worker imports only to name their classes."""
    sparse = () if releases.shows(ONE_SAMPLING_PIPELINE) else ("dsa", "nsa")
    return tuple(f"sglang.srt.layers.attention.{name}" for name in (*sparse, "deepseek"))


def _answering(answer: object, otherwise: Callable[..., Any], *also: str) -> Callable[..., Any]:
    def ask(*args: object, **kwargs: object) -> Any:
        asker = sys._getframe(1).f_globals.get("__name__", "")
        return answer if _is_on_cuda(asker) or asker in also else otherwise(*args, **kwargs)

    return ask


def _replace_everywhere(function: Callable[..., Any], replacement: object) -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith("sglang.") and vars(module).get(function.__name__) is function:
            vars(module)[function.__name__] = replacement


def _refuse_to_compile(*names: object, **options: object) -> NoReturn:
    """Raises in place of compiling a kernel, so that SGLang uses its fallback if it has one."""
    raise HarnessFault(f"SGLang compiles its CUDA kernel {names[0]}, which has no stand-in")
