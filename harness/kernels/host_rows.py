"""Stand-ins for the kernels that copy the hierarchical cache's rows, by their addresses.

The host's buffers are [slots, layers, a row]. A layer of the device's is [slots, a row].
"""

import ctypes
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch._C import DisableTorchFunction

from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.device.streams.footprints import Pointers
from specdiff.harness.device.streams.launching import declare, declare_pointers
from specdiff.harness.device.streams.tags import is_on_host
from specdiff.harness.faults import Violation
from specdiff.harness.kernels.launch import refuse_unless

Addresses = NDArray[np.int64]


@as_kernel
def transfer_kv_per_layer_mla_pf_lf(
    src: Tensor,
    dst: Tensor,
    src_indices: Tensor,
    dst_indices: Tensor,
    layer_id: int,
    item_size: int,
    src_layout_dim: int,
) -> None:
    with DisableTorchFunction():
        host_slots, slots = _indices(src_indices, dst_indices, item_size)
        sources = _inside(src, host_slots * src_layout_dim + layer_id * item_size, item_size)
        _copy(sources, _inside(dst, slots * item_size, item_size), item_size)


@as_kernel
def transfer_kv_all_layer_mla_lf_pf(
    src_layers: Tensor,
    dst: Tensor,
    src_indices: Tensor,
    dst_indices: Tensor,
    item_size: int,
    dst_layout_dim: int,
    num_layers: int,
) -> None:
    with DisableTorchFunction():
        refuse_unless(len(src_layers) == num_layers, "the table has another number of layers")
        slots, host_slots = _indices(src_indices, dst_indices, item_size)
        declare([src_layers])
        for layer, start in enumerate(src_layers.tolist()):
            targets = _inside(dst, host_slots * dst_layout_dim + layer * item_size, item_size)
            _copy(start + slots * item_size, targets, item_size)


def transfer_kv_per_layer_pf_lf(
    src_k: Tensor, dst_k: Tensor, src_v: Tensor, dst_v: Tensor, **rows: Any
) -> None:
    for src, dst in ((src_k, dst_k), (src_v, dst_v)):
        transfer_kv_per_layer_mla_pf_lf(src, dst, **rows)


def transfer_kv_all_layer_lf_pf(
    src_k_layers: Tensor, dst_k: Tensor, src_v_layers: Tensor, dst_v: Tensor, **rows: Any
) -> None:
    for src_layers, dst in ((src_k_layers, dst_k), (src_v_layers, dst_v)):
        transfer_kv_all_layer_mla_lf_pf(src_layers, dst, **rows)


def _indices(sources: Tensor, targets: Tensor, item_size: int) -> tuple[Addresses, Addresses]:
    for indices in (sources, targets):
        refuse_unless(not is_on_host(indices), "the indices must be on the device")
        refuse_unless(indices.dtype == torch.int64, "the indices must be of type long")
    refuse_unless(len(sources) == len(targets), "the two sides have other numbers of rows")
    refuse_unless(not item_size % 8, "a row's bytes must be divisible by 8")
    declare([sources, targets])
    return np.array(sources.tolist(), np.int64), np.array(targets.tolist(), np.int64)


def _inside(buffer: Tensor, offsets: Addresses, size: int) -> Addresses:
    if ((offsets < 0) | (offsets + size > buffer.nbytes)).any():
        message = f"a copy of the host cache leaves its buffer of {buffer.nbytes} bytes"
        raise Violation("bounds", "a host copy is out of bounds", message)
    return buffer.data_ptr() + offsets


def _copy(sources: Addresses, targets: Addresses, size: int) -> None:
    for source, target in zip(sources.tolist(), targets.tolist(), strict=True):
        ctypes.memmove(target, source, size)
    loads, stores = Pointers(), Pointers()
    loads.add(sources, True, size)
    stores.add(targets, True, size)
    declare_pointers(None, loads, stores)
