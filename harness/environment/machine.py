"""What this machine has, and which lane that allows."""

import ctypes
import importlib.metadata
import importlib.util
import os
import platform
import runpy
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from specdiff.cases.errors import UsageError
from specdiff.ci.gpu_classes import (
    CPU,
    Architecture,
    GPUClass,
    architecture_with,
    class_named,
    class_with,
)
from specdiff.harness.lane import Lane

DEVICES = ("auto", "cpu", "cuda")
NO_DRIVER = "there is no NVIDIA driver"
PACKAGES = (
    *("specdiff", "torch", "triton", "transformers", "sglang-kernel", "flashinfer-python"),
    *("sgl-fa3", "sgl-flash-mla", "flash-attn-4", "nvidia-cutlass-dsl"),
)
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # of the driver's CUdevice_attribute
_BYTES_PER_WORKER = 4 << 30


@dataclass(frozen=True)
class GPU:
    name: str
    major_capability: int
    count: int
    memory: int
    minor_capability: int


@cache
def find_gpu() -> GPU | str:
    """The first visible GPU, or why there is none."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return NO_DRIVER
    # The driver answers in a moment and opens no context, where torch would take seconds.
    if code := driver.cuInit(0):
        return f"the NVIDIA driver finds no GPU (error {code})"
    count, major, minor, version = (ctypes.c_int() for _ in range(4))
    name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
    driver.cuDeviceGetCount(ctypes.byref(count))
    driver.cuDeviceGetName(name, len(name), 0)
    driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, 0)
    driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, 0)
    driver.cuDeviceTotalMem_v2(ctypes.byref(memory), 0)
    driver.cuDriverGetVersion(ctypes.byref(version))
    torch = importlib.util.find_spec("torch")
    assert torch, "specdiff depends on it"
    built_for = runpy.run_path(str(Path(torch.origin or "").with_name("version.py")))["cuda"]
    if not built_for or int(built_for.split(".")[0]) > version.value // 1000:
        return f"torch is built for CUDA {built_for}, and the driver has {version.value // 1000}"
    return GPU(name.value.decode(), major.value, count.value, memory.value, minor.value)


def cute_target() -> str:
    """The CuTe DSL's name for this GPU, which it would otherwise start CUDA to find out."""
    gpu = find_gpu()
    return "" if isinstance(gpu, str) else f"sm_{gpu.major_capability}{gpu.minor_capability}a"


def compiling_workers() -> int:
    """How many workers compile: one a core, as the GPU's memory allows, shared out under xdist."""
    gpu, sharing = find_gpu(), int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    fitting = gpu.memory // _BYTES_PER_WORKER if isinstance(gpu, GPU) else 1
    return max(1, min(len(os.sched_getaffinity(0)), fitting) // sharing)


def missing_modules(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if importlib.util.find_spec(name) is None]


def real_lane() -> Lane | str:
    """The lane of this machine's GPU, or why it has none."""
    gpu = find_gpu()
    if isinstance(gpu, str):
        return gpu
    architecture = architecture_with(gpu.major_capability)
    if architecture is None:
        return f"the {gpu.name} is none of {', '.join(Architecture)}"
    if importlib.util.find_spec("sgl_kernel") is None:
        return "SGLang's kernels (sglang-kernel) are not installed"
    return Lane("real", architecture, gpu.name)


def choose_lane(device: str, gpu_class: str | None) -> tuple[Lane, str | None]:
    """The lane, and why it is the emulated one if the user did not ask for that."""
    if device not in DEVICES:
        raise UsageError(f"unknown device {device!r}; choose auto, cpu, or cuda for a GPU")
    wanted = class_named(gpu_class).architecture if gpu_class else None
    emulated = Lane("emulated", wanted or Architecture.HOPPER)
    if device == "cpu" or (device, gpu_class) == ("auto", "cpu"):
        return emulated, None
    real = real_lane()
    if isinstance(real, str):
        if device == "cuda":
            raise UsageError(f"--device cuda cannot run: {real}; use --device cpu to emulate")
        return emulated, real
    if wanted not in (None, real.architecture):
        raise UsageError(
            f"--gpu-class {gpu_class} is {wanted}, but the GPU is a {real.device_name};"
            " add --device cpu to emulate that class"
        )
    return real, None


def local_class(device: str, gpu_class: str | None) -> GPUClass:
    """The GPU class that was named, else this machine's."""
    lane = choose_lane(device, gpu_class)[0]
    if gpu_class:
        return class_named(gpu_class)
    return class_with(lane.architecture, len(visible_gpus())) if lane.real else CPU


def visible_gpus() -> list[str]:
    """The visible GPUs, as CUDA_VISIBLE_DEVICES names them."""
    gpu = find_gpu()
    count = 0 if isinstance(gpu, str) else gpu.count
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(index) for index in range(count)]


def sanitizer_command(lane: Lane) -> tuple[str, ...]:
    if not lane.real:
        raise UsageError("--sanitize checks real kernels; run it on a GPU that has them")
    name = "compute-sanitizer"
    program = shutil.which(name) or shutil.which(f"/usr/local/cuda/bin/{name}")
    if not program:
        raise UsageError("--sanitize needs compute-sanitizer; put the CUDA toolkit's bin on PATH")
    reporting = ("--log-file=/dev/stderr", "--print-limit=1", "--report-api-errors=no")
    return (program, "--target-processes=all", *reporting)


def package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in PACKAGES:
        for distribution in importlib.metadata.distributions(name=package):
            versions.setdefault(package, distribution.version)
    return versions
