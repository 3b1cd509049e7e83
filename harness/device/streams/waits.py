"""The calls of torch that make the host wait for the current stream, besides copies."""

from typing import Any

import torch
from torch import Tensor

from specdiff.harness.device.streams.operations import FROM_DATA, GIVING_VALUES, tensors_in
from specdiff.harness.device.streams.tags import is_on_device, is_on_host, tag_of

_SIZED_BY_VALUES = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive"}
_TAKING_SIZES = {"arange", "empty", "zeros", "ones", "full"}  # A tensor there stands for a number.
_ALWAYS = GIVING_VALUES | _SIZED_BY_VALUES | FROM_DATA | {"bincount"}
MAY_WAIT = _ALWAYS | _TAKING_SIZES | {"repeat_interleave", "where", "index_put_"}
MAY_WAIT |= {"__getitem__", "__setitem__"}


def makes_host_wait(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """For a call that is given a tensor of the device."""
    match name:
        case "__getitem__" | "__setitem__":
            return _indexing_waits(*args)
        case "index_put_":
            return _indexing_waits(args[0], tuple(args[1]), *args[2:3])
        case "tolist":
            return bool(args[0].numel())
        case "repeat_interleave":
            repeats = kwargs.get("repeats", args[min(1, len(args) - 1)])
            return isinstance(repeats, Tensor) and kwargs.get("output_size") is None
        case "where":
            return len(args) == 1 and not kwargs
    if name in _SIZED_BY_VALUES and args:
        return bool(args[0].numel())
    return name in _ALWAYS or (name in _TAKING_SIZES and "out" not in kwargs)


def _indexing_waits(tensor: Tensor, index: Any, value: Any = None) -> bool:
    """Torch uploads indices and values with copies that block, and counts a mask on the host."""
    parts = index if isinstance(index, tuple) else (index,)
    if any(not t.dim() and is_on_device(tag_of(t)) for t in tensors_in(parts)):
        return True
    if not is_on_device(tag_of(tensor)):
        return is_on_host(tensor)  # It downloads the value.
    indices = [p for p in parts if isinstance(p, list) or (isinstance(p, Tensor) and p.dim())]
    if any(map(is_on_host, indices)):
        return any(map(len, indices))
    uploads = value is not None and is_on_host(value)
    fills = uploads and not (isinstance(value, Tensor) and value.dim())
    if any(getattr(part, "dtype", None) == torch.bool for part in indices):
        return not (fills and len(indices) == 1)  # That becomes a `masked_fill_`.
    if fills:  # Only a slice is filled by a kernel. One element is copied to.
        return bool(indices) or not tensor[index].dim()
    return uploads and bool(value.numel())
