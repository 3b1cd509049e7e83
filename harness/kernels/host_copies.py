"""Stand-ins for the hierarchical cache's direct copies.

The host's buffers are [pages, layers, rows of a page, ...]. A list of the device's has each layer's
K and then each layer's V, or only latents if the host has one buffer.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch._C import DisableTorchFunction

from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.device.streams.launching import declare, make_host_wait_for
from specdiff.harness.kernels.launch import refuse_unless


def transfer_kv_all_layer_direct_lf_pf(
    src_ptrs: list[Tensor],
    dst_ptrs: list[Tensor],
    src_indices: Tensor,
    dst_indices: Tensor,
    page_size: int,
) -> None:
    make_host_wait_for(src_indices, dst_indices)
    _copy(src_ptrs, dst_ptrs, src_indices, dst_indices, 0, page_size, to_host=True)


def transfer_kv_per_layer_direct_pf_lf(
    src_ptrs: list[Tensor],
    dst_ptrs: list[Tensor],
    src_indices: Tensor,
    dst_indices: Tensor,
    layer_id: int,
    page_size: int,
) -> None:
    make_host_wait_for(src_indices, dst_indices)
    _copy(dst_ptrs, src_ptrs, dst_indices, src_indices, layer_id, page_size, to_host=False)


@as_kernel
def _copy(
    device: list[Tensor],
    host: list[Tensor],
    slots: Tensor,
    host_slots: Tensor,
    first_layer: int,
    page_size: int,
    *,
    to_host: bool,
) -> None:
    """It reads only the first index of each page."""
    with DisableTorchFunction():
        refuse_unless(len(slots) == len(host_slots), "the two sides have other numbers of rows")
        refuse_unless(not len(slots) % page_size, "the rows are not whole pages")
        rows = slots[::page_size, None].long() + torch.arange(page_size)
        pages = host_slots[::page_size].long() // page_size
        for own, paged in _layers(device, host, first_layer):
            if to_host:
                paged[pages] = own[rows].view(paged[pages].shape)
            else:
                own[rows] = paged[pages].view(own[rows].shape)
            declare([own], writes=not to_host, part=lambda elements: elements[rows])
            declare([paged], writes=to_host, part=lambda elements: elements[pages])


def _layers(
    device: list[Tensor], host: list[Tensor], first: int
) -> Iterator[tuple[Tensor, Tensor]]:
    count = len(device) // len(host)
    for at, own in enumerate(device):
        yield own, host[at // count][:, first + at % count]
