"""Guard bands around the buffers that a backend allocates for its metadata."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from specdiff.harness.device import cpu_torch
from specdiff.harness.faults import overrun_violation
from specdiff.harness.placement import STALE_PAGE
from specdiff.harness.trace.events import Overran

BAND = 4096
# Read as an index it is harmless, so an overrun is reported and does not crash the device.
BAND_VALUE = STALE_PAGE
_FACTORIES = (torch.zeros, torch.empty, torch.ones, torch.full)
_INDEX_DTYPES = (torch.int32, torch.int64)


@dataclass(frozen=True)
class _Guarded:
    bands: Tensor  # [2, BAND]
    shape: tuple[int, ...]
    site: str


class GuardBands(TorchFunctionMode):
    """While active, index tensors made by the modules under `package` get a band on each side."""

    def __init__(self, package: str) -> None:
        super().__init__()
        self._package = package
        self._guarded: list[_Guarded] = []

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        made = func(*args, **(kwargs or {}))
        if func not in _FACTORIES or torch.compiler.is_compiling():
            return made
        caller = sys._getframe(1)
        if caller.f_globals is vars(cpu_torch):
            caller = sys._getframe(2)
        ours = caller.f_globals.get("__name__", "").startswith(self._package)
        if not ours or made.dtype not in _INDEX_DTYPES or (kwargs or {}).get("pin_memory"):
            return made
        whole = made.new_full((made.numel() + 2 * BAND,), BAND_VALUE)
        inner = whole[BAND:-BAND].view(made.shape)
        bands = whole.as_strided((2, BAND), (BAND + made.numel(), 1))
        site = f"{Path(caller.f_code.co_filename).name}:{caller.f_code.co_name}"
        self._guarded.append(_Guarded(bands, tuple(made.shape), site))
        # Leaving `empty` filled keeps verdicts independent of what the memory held before.
        return inner if func is torch.empty else inner.copy_(made)

    def damage(self) -> list[Tensor]:
        """Flags, still on their devices, of which one is set if `check` would raise."""
        return [_damaged(here).any() for here in self._by_device()]

    def check(self) -> None:
        if overrun := self.first_overrun():
            raise overrun_violation(overrun)

    def first_overrun(self) -> Overran | None:
        for here in self._by_device():
            damaged = _damaged(here).any(1).nonzero()
            if len(damaged):
                index, after = divmod(int(damaged[0]), 2)
                return Overran(here[index].site, here[index].shape, bool(after))
        return None

    def _by_device(self) -> list[list[_Guarded]]:
        devices = {guarded.bands.device for guarded in self._guarded}
        return [[g for g in self._guarded if g.bands.device == device] for device in devices]


def _damaged(buffers: list[_Guarded]) -> Tensor:
    return torch.cat([guarded.bands for guarded in buffers]) != BAND_VALUE
