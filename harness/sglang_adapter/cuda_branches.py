"""Tells SGLang's code under test that it is on CUDA, so that a CPU takes the same branches."""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NoReturn

import msgspec
import torch

from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.markers import FLASH_MLA_INTERFACE
from specdiff.harness.device.streams.placement import Placement
from specdiff.harness.device.streams.tags import is_on_host, names_device, record_stream
from specdiff.harness.faults import HarnessFault, Stub
from specdiff.harness.hooks import decorate, patch_library, replace, setting
from specdiff.harness.names import Name, renamed
from specdiff.harness.sglang_adapter import releases

# Outside these, being on CUDA means loading GEMM, MoE, sampling and communication libraries.
ON_CUDA = (
    *("sglang.srt.speculative", "sglang.srt.mem_cache", "sglang.srt.managers"),
    *("sglang.srt.model_executor", "sglang.srt.layers.attention"),
    *("sglang.srt.layers.radix_attention", "sglang.srt.layers.logits_processor"),
    *("sglang.srt.sampling", "sglang.kernels.ops.speculative", "sglang.kernels.ops.kvcache"),
    *("sglang.kernels.ops.attention", "sglang.kernels.ops.memory", "sglang.kernels.ops.mamba"),
    "sglang.srt.layers.sampling_renorm",
)
# They choose a sparse model's kernels.
_HOOKS = ("sglang.srt.arg_groups.overrides", "sglang.srt.arg_groups.model_hook")
_PLATFORM = Name("sglang.srt.platforms:current_platform")
_CAPABILITIES = Name(f"{_PLATFORM.place}.capabilities")
_MULTIPROCESSORS = {Architecture.HOPPER: 132, Architecture.BLACKWELL: 148, Architecture.SM120: 170}


def take_cuda_branches(architecture: Architecture) -> None:
    """Answers SGLang's device checks with CUDA. Call it first: modules check when imported."""
    capability, count = architecture.capability, _MULTIPROCESSORS[architecture]
    major, minor = capability
    properties = Stub(major=major, minor=minor, multi_processor_count=count)
    patch_library(
        torch.cuda,
        get_device_capability=_answering(capability, torch.cuda.get_device_capability, *_HOOKS),
        get_device_properties=_answering(properties, torch.cuda.get_device_properties),
    )
    patch_library(torch.Tensor, is_cuda=property(_is_cuda), record_stream=record_stream)
    _PINNING.apply()
    answers = {"is_cuda": True, "get_device_core_count": count, "get_device_capability": capability}
    answers["get_device_sm"] = 10 * major + minor
    for name, answer in answers.items():
        decorate(f"sglang.srt.utils:{name}", partial(_answering, answer), everywhere=True).apply()
    flags = {"_is_cuda", renamed.get("_is_cuda") or ""}  # A branch may rename only some.
    for name, module in list(sys.modules.items()):
        for flag in flags.intersection(dir(module)) if _is_on_cuda(name) else ():
            setting(Name(f"{name}:{flag}"), True)
    _NO_COMPILER.apply()
    platform = _PLATFORM.find()
    if not releases.lacks(releases.newer(platform, "capabilities"), "supports_triton"):
        can = {"supports_triton": True, "graph_capture": True}
        setting(_CAPABILITIES, msgspec.structs.replace(platform.capabilities, **can))


def _is_cuda(tensor: torch.Tensor) -> bool:
    asker = sys._getframe(1).f_globals.get("__name__", "")
    return _is_on_cuda(asker) and not (Placement.active and is_on_host(tensor))


def _can_pin(device: object = None) -> bool:
    return bool(Placement.active) and (device is None or names_device(device))


@cache
def is_told_of_cuda(module: str) -> bool:
    """Whether its tensors say that they are on a GPU."""
    copiers = "sglang.srt.utils.device", "sglang.srt.distributed.parallel_state"
    return _is_on_cuda(module) or module in copiers


def _is_on_cuda(module: str) -> bool:
    return module.startswith(ON_CUDA) and not module.startswith(_not_emulated())


@cache
def _not_emulated() -> tuple[str, ...]:
    """Backends with no stand-ins, which the draft worker imports only to name their classes."""
    sparse = () if releases.shows(FLASH_MLA_INTERFACE) else ("dsa", "nsa")
    return tuple(f"sglang.srt.layers.attention.{name}" for name in (*sparse, "deepseek"))


def _answering(answer: object, otherwise: Callable[..., Any], *also: str) -> Callable[..., Any]:
    def ask(*args: object, **kwargs: object) -> Any:
        asker = sys._getframe(1).f_globals.get("__name__", "")
        return answer if _is_on_cuda(asker) or asker in also else otherwise(*args, **kwargs)

    return ask


def _refuse_to_compile(*names: object, **options: object) -> NoReturn:
    """Raises in place of compiling a kernel, so that SGLang uses its fallback if it has one."""
    raise HarnessFault(f"SGLang compiles its CUDA kernel {names[0]}, which has no stand-in")


_PINNING = replace("sglang.srt.utils:is_pin_memory_available", _can_pin, everywhere=True)
_NO_COMPILER = replace("sglang.kernels.jit.utils:load_jit", _refuse_to_compile, everywhere=True)
