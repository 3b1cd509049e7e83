"""One call of a paged attention kernel, in terms common to all of them."""

from collections.abc import Container
from dataclasses import dataclass

import torch
from torch import Tensor

from specdiff.harness.faults import HarnessFault

# The relative error of the GPU's tanh instruction, which the cap multiplies.
TANH_ERROR = 2.0**-11


@dataclass(frozen=True)
class Launch:
    """A kernel call. It holds the caller's tensors, so after a replay it shows the new batch.

    Masks are aligned bottom-right: a row's last query sits at its last key. `left` and `right`
    are how many keys a query sees on each side of its own, None for all.
    """

    kernel: str
    q: Tensor  # [queries, heads, d]
    k: Tensor  # [pages, page_size, kv_heads, d]
    v: Tensor
    table: Tensor  # [rows, pages a row]
    lengths: Tensor  # [rows]
    query_starts: Tensor | None  # [rows + 1]; None: max_queries in every row
    max_queries: int
    scale: float
    out_dtype: torch.dtype
    left: int | None = None
    right: int | None = None
    softcap: float = 0.0
    sinks: Tensor | None = None
    qv: Tensor | None = None  # MLA: a second query part, multiplied with V
    k_descale: Tensor | None = None  # [rows, kv_heads]
    v_descale: Tensor | None = None
    out_scale: float = 1.0
    mask: Tensor | None = None  # [rows, max_queries, keys]

    @property
    def starts(self) -> Tensor:
        if self.query_starts is not None:
            return self.query_starts
        return torch.arange(0, len(self.q) + 1, self.max_queries, device=self.q.device).int()


def refuse_unless(condition: object, message: str, error: type[Exception] = RuntimeError) -> None:
    """Raises the real kernel's error unless the condition holds."""
    if not condition:
        raise error(message)


def not_modelled(kernel: str, modelled: Container[str] = (), /, **arguments: object) -> None:
    """Raises if an argument outside `modelled` is in use. Ignoring it would hide a fault."""
    others = {name: value for name, value in arguments.items() if name not in modelled}
    used = [n for n, v in others.items() if isinstance(v, Tensor) or v not in (None, False, 0)]
    if used:
        raise HarnessFault(f"the {kernel} stand-in does not model {', '.join(used)}")


def written_to(out: Tensor | None, output: Tensor) -> Tensor:
    """Copies the output into `out` if the caller gave one, and returns it."""
    if out is None:
        return output
    fits = (out.shape, out.dtype) == (output.shape, output.dtype)
    refuse_unless(fits, f"out is {out.dtype} {list(out.shape)}, unlike the output", ValueError)
    return out.copy_(output)


def whole_rows(table: Tensor) -> Tensor:
    """Widens a sliced page table to its buffer's rows, for kernels that go by stride, not width."""
    width = table.stride(0)
    end = (int(table.storage_offset()) + len(table) * width) * table.element_size()
    if table.stride(-1) != 1 or width <= table.shape[-1] or end > table.untyped_storage().nbytes():
        return table
    return table.as_strided((len(table), width), table.stride())
