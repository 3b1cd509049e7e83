"""GPU architectures, and the CI runners that stand for them."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from specdiff.cases.errors import unknown


class Architecture(StrEnum):
    HOPPER = "hopper"
    BLACKWELL = "blackwell"
    SM120 = "sm120"

    @property
    def capability(self) -> tuple[int, int]:
        return {"hopper": (9, 0), "blackwell": (10, 0), "sm120": (12, 0)}[self.value]


# Those on which specdiff's own code has met real kernels.
TRIED_ON_HARDWARE = frozenset({Architecture.HOPPER})


@dataclass(frozen=True)
class GPUClass:
    label: str
    runner_config: str  # SGLang's name for it in a registration
    architecture: Architecture  # for the CPU, the code paths that it takes
    gpus: int
    runner: str = field(default="", compare=False)  # its runners' label, if that is not `label`

    @property
    def runs_on(self) -> str:
        return self.runner or (self.label if self.gpus else "ubuntu-latest")

    def can_run(self, registered: "GPUClass") -> bool:
        """Whether it runs that class's files. The GPU count is ignored: no test needs several."""
        if not (self.gpus and registered.gpus):
            return self.gpus == registered.gpus
        return self.architecture == registered.architecture


CPU = GPUClass("cpu", "cpu", Architecture.HOPPER, 0)
GPU_CLASSES = (
    CPU,
    GPUClass("1-gpu-5090", "1-gpu-small", Architecture.SM120, 1),
    GPUClass("1-gpu-h100", "1-gpu-large", Architecture.HOPPER, 1),
    GPUClass("2-gpu-h100", "2-gpu-large", Architecture.HOPPER, 2),
    GPUClass("4-gpu-h100", "4-gpu-h100", Architecture.HOPPER, 4),
    GPUClass("8-gpu-h200", "8-gpu-h200", Architecture.HOPPER, 8),
    GPUClass("4-gpu-b200", "4-gpu-b200", Architecture.BLACKWELL, 4),
    GPUClass("8-gpu-b200", "8-gpu-b200", Architecture.BLACKWELL, 8),
)


def class_with(architecture: Architecture, gpus: int) -> GPUClass:
    """The largest class that so many GPUs fill, else the smallest of their architecture."""
    smallest, *others = (c for c in GPU_CLASSES if c.gpus and c.architecture == architecture)
    return [smallest, *(c for c in others if c.gpus <= gpus)][-1]


def class_named(name: str) -> GPUClass:
    """Finds a class by its label, its runner config or its architecture."""
    for gpu_class in GPU_CLASSES:
        if name.lower() in (gpu_class.label, gpu_class.runner_config):
            return gpu_class
    if name.lower() in list(Architecture):
        return class_with(Architecture(name.lower()), 1)
    raise unknown("GPU class", name, [*Architecture, *(c.label for c in GPU_CLASSES)])


def serving(wanted: GPUClass, names: str | None) -> GPUClass | None:
    """The class, among those named as `A,B=RUNNER`, that runs this one's files. Any, if none is."""
    entries = (entry.partition("=") for entry in (names or "").split(",") if entry.strip())
    named = [replace(class_named(name.strip()), runner=label.strip()) for name, _, label in entries]
    able = sorted((other for other in named if other.can_run(wanted)), key=lambda c: c != wanted)
    return next(iter(able), None) if named else wanted


def architecture_with(major_capability: int) -> Architecture | None:
    return next((a for a in Architecture if a.capability[0] == major_capability), None)
