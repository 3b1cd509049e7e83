"""Checks and logs each launch of an attention kernel, real or emulated."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunction

from specdiff.harness.count_code import MARKS_PER_CHANNEL
from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.device.launches import watching
from specdiff.harness.device.streams.launching import declare
from specdiff.harness.device.streams.placement import Placement
from specdiff.harness.faults import HarnessFault, describe
from specdiff.harness.kernels.bounds import check_bounds, check_mask
from specdiff.harness.kernels.launch import TANH_ERROR, Launch
from specdiff.harness.kernels.paged import paged_attention

# How far a kernel may be from its stand-in, in rounding steps of its largest output.
AGREEMENT_STEPS = 4


@dataclass(frozen=True)
class Logged:
    launch: Launch
    output: Tensor

    def agrees_with_stand_in(self) -> bool:
        expected = paged_attention(self.launch)[0].float()
        step = torch.finfo(self.launch.v.dtype).eps + self.launch.softcap * TANH_ERROR
        # With Q = 0 every weight is exact, even in FP8, and one key must show.
        share = AGREEMENT_STEPS * step if self.launch.q.float().any() else 0.5 / MARKS_PER_CHANNEL
        # Rows with fewer keys than queries are padding, and their output is arbitrary.
        counts = self.launch.starts.diff()
        real = (self.launch.lengths >= counts) | (self.launch.right is None)
        rows = real.repeat_interleave(counts)
        expected, output = (t[: len(rows)][rows] for t in (expected, self.output.float()))
        allowed = share * expected.abs().flatten(1).amax(1)
        return bool(((output - expected).abs().flatten(1).amax(1) <= allowed).all())


_log: list[Logged] = []
_judged = _tapping = True


@contextmanager
def untapped() -> Iterator[None]:
    """Turns off the checks and the log of real kernels, for code that is being timed."""
    global _tapping
    _tapping = False
    try:
        yield
    finally:
        _tapping = True


@contextmanager
def outputs_unread() -> Iterator[None]:
    """Makes stand-ins check launches but compute nothing, for passes that are not judged."""
    global _judged
    _judged = False
    try:
        with logging_launches(), watching():
            yield
    finally:
        _judged = True


@contextmanager
def logging_launches() -> Iterator[list[Logged]]:
    """Collects the launches made inside the block. An enclosing collector does not get them."""
    global _log
    outer, _log = _log, []
    try:
        yield _log
    finally:
        _log = outer


def report_launches(launches: list[Logged]) -> None:
    """Adds a replayed graph's launches to the current collection."""
    _log.extend(launches)


def _metadata(launch: Launch) -> tuple[int, ...]:
    """A key for a launch's metadata. Layers share theirs, so each key needs only one check."""
    # Not `starts`, which makes a new tensor for a launch that has no offsets.
    given = (launch.table, launch.lengths, launch.query_starts)
    addresses = (tensor.data_ptr() for tensor in given if tensor is not None)
    return *addresses, *launch.table.shape, launch.max_queries, len(launch.q), len(launch.v)


def with_lasting_metadata(earlier: list[Logged], later: list[Logged]) -> list[Logged]:
    """The later launches that read the same buffers as one of the earlier launches."""
    lasting = {_metadata(entry.launch) for entry in earlier}
    return [entry for entry in later if _metadata(entry.launch) in lasting]


def check_launches(launches: list[Logged]) -> None:
    distinct = {_metadata(entry.launch): entry.launch for entry in launches}
    check_bounds(*distinct.values())


def tapped(kernel: Callable[..., Any], launch_of: Callable[..., Launch | None]) -> Any:
    """Wraps a real kernel to check and log its launches. `launch_of` has its signature."""

    @wraps(kernel)
    def call(*args: Any, **kwargs: Any) -> Any:
        launch = launch_of(*args, **kwargs) if _tapping else None
        if launch is None:
            return kernel(*args, **kwargs)
        repeated = any(_metadata(entry.launch) == _metadata(launch) for entry in _log[-2:])
        if not repeated and not torch.cuda.is_current_stream_capturing():
            check_bounds(launch)
        result = kernel(*args, **kwargs)
        output = result[0] if isinstance(result, tuple) else result
        _log.append(Logged(launch, output.flatten(0, -3)))
        return result

    return call


def tapped_plan(plan: Callable[..., Any]) -> Any:
    """Wraps FlashInfer's real planner to check the mask: it would silently overrun a short one."""

    @wraps(plan)
    def call(
        wrapper: object, query_starts: Tensor, key_starts: Tensor, *args: Any, **kwargs: Any
    ) -> Any:
        if _tapping and (mask := kwargs.get("custom_mask")) is not None:
            check_mask("FlashInfer", mask, query_starts, key_starts)
        return plan(wrapper, query_starts, key_starts, *args, **kwargs)

    return call


@as_kernel
def emulate(launch: Launch) -> tuple[Tensor, Tensor]:
    """Checks a launch's bounds and computes it. Stand-ins call this after their refusals."""
    with DisableTorchFunction():
        check_bounds(launch)
        _declare_reads(launch)
        try:
            return paged_attention(launch, compute=_judged)
        except (RuntimeError, IndexError, ValueError) as error:
            raise HarnessFault(f"the {launch.kernel} stand-in broke: {describe(error)}") from error


def _declare_reads(launch: Launch) -> None:
    """Of the table and the cache, a kernel reads only as far as each row's length."""
    if not (Placement.active and Placement.active.is_tracking):
        return
    table, lengths, size = launch.table.clone(), launch.lengths.clone()[:, None], launch.v.shape[1]

    def keys(cache: Tensor) -> Tensor:
        rows, key = (torch.arange(table.shape[1] * size) < lengths).nonzero(as_tuple=True)
        return cache[table[rows, key // size].long(), key % size]

    declare([launch.table], part=lambda t: t[torch.arange(t.shape[1]) * size < lengths])
    declare([launch.k, launch.v], part=keys)
    declare([launch.q, launch.qv, launch.lengths, launch.query_starts, launch.mask])
