"""Stand-ins for the small compiled kernels that SGLang runs around attention."""

import torch
from torch import Tensor
from torch._C import DisableTorchFunction

from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.device.streams.launching import declare
from specdiff.harness.kernels.launch import refuse_unless, written_to


def clamp_position(seq_lens: Tensor) -> Tensor:
    return (seq_lens - 1).clamp(min=0)


def concat_mla_absorb_q(latent: Tensor, rope: Tensor, out: Tensor | None = None) -> Tensor:
    return written_to(out, torch.cat([latent, rope], -1))


@as_kernel
def store_cache(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    indices: Tensor,
    *,
    size_limit: int = 0,
    reserved_skip_index: int = 0,
    **_tuning: int,
) -> None:
    with DisableTorchFunction():
        limit = size_limit if size_limit > 0 else len(k_cache)
        slots = _store(k, v, k_cache, v_cache, indices, limit, reserved_skip_index)
        declare((k, v, indices))
        declare((k_cache, v_cache), writes=True, part=lambda elements: elements[slots])


def _store(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    indices: Tensor,
    limit: int,
    skipped: int,
) -> Tensor:
    """Gives the slots that it has written."""
    refuse_unless(len(k) == len(v) == len(indices), "store_cache takes one slot for each row")
    slots = indices.numpy()
    inside = ((slots >= 0) & (slots < limit)).all()
    refuse_unless(inside, f"store_cache was given a slot outside its {limit}")
    kept = (slots != skipped).nonzero()[0]
    # Rows for one slot race on a GPU. Here the last one's K wins, and the first one's V.
    for rows, cache, order in ((k, k_cache, kept), (v, v_cache, kept[::-1])):
        refuse_unless(rows.dtype == cache.dtype, f"{rows.dtype} rows for a {cache.dtype} cache")
        cache.view(torch.uint8).numpy()[slots[order]] = rows.view(torch.uint8).numpy()[order]
    return torch.from_numpy(slots[kept])
