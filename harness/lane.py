"""Where cases run: on real kernels on a GPU, or emulated on a CPU."""

from typing import Literal

import msgspec

from specdiff.ci.gpu_classes import Architecture


class Lane(msgspec.Struct, frozen=True):
    kernels: Literal["real", "emulated"]
    architecture: Architecture
    device_name: str = "cpu"

    @property
    def real(self) -> bool:
        return self.kernels == "real"

    @property
    def device(self) -> str:
        return "cuda" if self.real else "cpu"

    def __str__(self) -> str:
        if self.real:
            return f"real kernels on {self.device_name}"
        return f"emulated kernels on the CPU, {self.architecture} code paths"
