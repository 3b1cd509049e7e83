"""GPU architectures, and the CI runner labels that stand for them."""

from enum import StrEnum

from specdiff.cases.errors import unknown


class Architecture(StrEnum):
    HOPPER = "hopper"
    BLACKWELL = "blackwell"
    SM120 = "sm120"

    @property
    def capability(self) -> tuple[int, int]:
        return {"hopper": (9, 0), "blackwell": (10, 0), "sm120": (12, 0)}[self.value]


GPU_CLASSES = {
    **{architecture.value: architecture for architecture in Architecture},
    "cpu": Architecture.HOPPER,
    "1-gpu-h100": Architecture.HOPPER,
    "2-gpu-h100": Architecture.HOPPER,
    "4-gpu-h100": Architecture.HOPPER,
    "8-gpu-h200": Architecture.HOPPER,
    "4-gpu-b200": Architecture.BLACKWELL,
    "8-gpu-b200": Architecture.BLACKWELL,
    "1-gpu-5090": Architecture.SM120,
}


def architecture_of(gpu_class: str) -> Architecture:
    if gpu_class.lower() not in GPU_CLASSES:
        raise unknown("GPU class", gpu_class, GPU_CLASSES)
    return GPU_CLASSES[gpu_class.lower()]


def architecture_with(major_capability: int) -> Architecture | None:
    return next((a for a in Architecture if a.capability[0] == major_capability), None)
