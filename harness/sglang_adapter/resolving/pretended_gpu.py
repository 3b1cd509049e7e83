"""Makes all of SGLang take this process for one on a GPU of some class. No kernel can run in it."""

import importlib
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.hooks import patch_library, returning
from specdiff.harness.sglang_adapter import absent

# A name, and the MiB that nvidia-smi shows.
_CARDS = {
    Architecture.HOPPER: ("NVIDIA H200", 143771),
    Architecture.BLACKWELL: ("NVIDIA B200", 183359),
    Architecture.SM120: ("NVIDIA GeForce RTX 5090", 32607),
}
_GPU_PACKAGES = (
    *("sgl_kernel", "sgl_fa3", "flashinfer", "flash_mla", "flash_attn", "deep_gemm", "deep_ep"),
    *("cuda", "cutlass", "quack", "tilelang", "humming", "torch_memory_saver", "torchaudio"),
)


def pretend(architecture: Architecture) -> None:
    """Call it before SGLang is imported: its modules look at the device as they load."""
    importlib.import_module("tvm_ffi")  # It would build bindings for a torch that has CUDA.
    absent.replace_absent_packages()
    absent.replace_with_mocks(_GPU_PACKAGES)
    # Older releases' vision towers import a class that transformers has since dropped.
    vision = importlib.import_module("transformers.models.qwen2_5_vl.modeling_qwen2_5_vl")
    if not hasattr(vision, "Qwen2_5_VisionRotaryEmbedding"):
        patch_library(vision, Qwen2_5_VisionRotaryEmbedding=absent.Inert)
    (name, memory), (major, minor) = _CARDS[architecture], architecture.capability
    card = SimpleNamespace(name=name, major=major, minor=minor, total_memory=memory << 20)
    card.multi_processor_count, card.is_integrated = 132, False
    answers = {
        "is_available": True,
        "is_initialized": True,
        "is_current_stream_capturing": False,
        "device_count": 8,
        "current_device": 0,
        "get_device_name": name,
        "get_device_capability": (major, minor),
        "get_device_properties": card,
        "mem_get_info": (card.total_memory,) * 2,
        **dict.fromkeys(("set_device", "synchronize", "empty_cache")),
        "current_stream": torch.cpu.Stream(),
    }
    asked = {name: _to_sglang(one, getattr(torch.cuda, name)) for name, one in answers.items()}
    patch_library(torch.cuda, **asked, Stream=_Inert, Event=_Inert)
    patch_library(torch.version, cuda="13.0")
    returning("sglang.srt.utils.device:get_nvgpu_memory_capacity", memory).apply()
    returning("sglang.srt.utils.cuda_vmm_utils:is_gpu_fabric_ready", False).apply()


class _Inert(absent.Inert):
    cuda_stream = 0


def _to_sglang(answer: object, otherwise: Callable[..., Any]) -> Callable[..., Any]:
    def ask(*args: object, **kwargs: object) -> Any:
        asker = sys._getframe(1).f_globals.get("__name__", "")
        return answer if asker.startswith("sglang.") else otherwise(*args, **kwargs)

    return ask


class OnMeta(TorchFunctionMode):
    """Puts on the meta device whatever is meant for the GPU."""

    def __torch_function__(
        self, func: Any, types: object, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if func is torch.Tensor.cuda:
            return args[0].to("meta")
        if func is torch.Tensor.to:
            args = ["meta" if _is_gpu(argument) else argument for argument in args]
        if _is_gpu(kwargs.get("device")):
            kwargs["device"] = "meta"
        return func(*args, **kwargs)


def _is_gpu(device: object) -> bool:
    return (isinstance(device, str | torch.device) and "cuda" in str(device)) or type(device) is int
