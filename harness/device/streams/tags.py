"""Where a tensor would lie on a machine with a GPU. Its storage carries that as a tag."""

from typing import Any, Literal

import torch
from torch import Tensor
from torch._C import DisableTorchFunction

from specdiff.harness.device.streams.clocks import Stream
from specdiff.harness.device.streams.races import Memory

Where = Literal["device", "pinned", "pageable"]
# None: made where nothing saw it, as by the radix tree's Rust. That never counts as a wait.
Tag = Memory | Literal["pageable"] | None
# The device, for code that must still take a CPU's branches. The host has no index.
DEVICE_AS_CPU = torch.device("cpu", 0)


class DeviceName(str):
    """`"cpu"`, as the name of a server's device and not of its host."""

    def __str__(self) -> str:
        return self

    def split(self, *args: Any, **kwargs: Any) -> list[str]:
        return [self]


def names_device(device: object) -> bool:
    if isinstance(device, DeviceName | int):
        return True
    return str(device) != "cpu" and str(device).startswith(("cpu", "cuda"))


def tag_of(tensor: Tensor) -> Tag:
    storage = tensor.untyped_storage()
    # Only memory that is borrowed, as from NumPy, cannot be resized.
    return getattr(storage, "tag", None) or (None if storage.resizable() else "pageable")


def is_on_device(tag: Tag) -> bool:
    return type(tag) is Memory and not tag.pinned


def is_on_host(value: object) -> bool:
    """Whether it is known to be, as any value of Python's is."""
    if not isinstance(value, Tensor):
        return True
    with DisableTorchFunction():
        return bool((tag := tag_of(value)) and not is_on_device(tag))


def record_stream(tensor: Tensor, stream: Stream) -> None:
    with DisableTorchFunction():
        if isinstance(tag := tag_of(tensor), Memory):
            tag.recorded.add(stream)
