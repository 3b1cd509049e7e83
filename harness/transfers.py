"""Moves tensors between host and GPU with few waits.

Workers that share a GPU take turns on it, so each wait costs a whole round of turns.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


def to_device(tensor: Tensor, device: torch.device | str) -> Tensor:
    """Copies a host tensor without a wait. The driver has read it by the time this returns."""
    return tensor.to(device, non_blocking=True)


def to_host(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Copies tensors to the host, with one wait for all of them."""
    copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
    if any(tensor.is_cuda for tensor in tensors):
        torch.cuda.current_stream().synchronize()
    return copies


def wait_for(device: torch.device | str) -> None:
    if torch.device(device).type == "cuda":
        torch.cuda.synchronize()


def differs(one: Tensor, other: Tensor) -> Tensor:
    """Whether two tensors differ, as a flag that stays on the device until it is read."""
    return (one != other).any() if one.shape == other.shape else torch.tensor(True)


def any_set(flags: Sequence[Tensor]) -> bool:
    """Whether any of the flags is set, with one copy from each device."""
    devices = {flag.device for flag in flags}
    stacks = [torch.stack([flag for flag in flags if flag.device == one]) for one in devices]
    return any(True in stack.tolist() for stack in stacks)
