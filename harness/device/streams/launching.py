"""Tells the checker what kernels and replayed graphs touch."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from torch import Tensor
from torch._C import DisableTorchFunction

from specdiff.harness.device.streams import sites
from specdiff.harness.device.streams.footprints import Pointers, Selection, View, Within
from specdiff.harness.device.streams.operations import SELECTIONS, tensors_in
from specdiff.harness.device.streams.placement import Placement, touches
from specdiff.harness.device.streams.races import Memory
from specdiff.harness.device.streams.sites import Site
from specdiff.harness.device.streams.tags import is_on_device, tag_of

T = TypeVar("T")
Touch = tuple[Memory, bool, View]


def launch(kernel: Callable[[], T], replayed_at: Site | None = None) -> T:
    """Runs a stand-in as one operation of the current stream. Its results lie on the device."""
    mode = Placement.active
    if not mode or mode.in_kernel:
        return kernel()
    mode.checker.begin(replayed_at or sites.running())
    mode.in_kernel = True
    try:
        result = kernel()
    finally:
        mode.in_kernel = False
    with DisableTorchFunction():
        for tensor in () if replayed_at else tensors_in([result]):
            if not is_on_device(tag_of(tensor)):
                mode.place(tensor, "device")
                mode.touch(tensor, True)
    return result


def declare(tensors: Iterable[Any], *, writes: bool = False, part: Selection | None = None) -> None:
    """For a stand-in that turns torch's hooks off, to be quick or to use NumPy."""
    if mode := Placement.active:
        for tensor in tensors_in(tensors):
            mode.touch(tensor, writes, part)


def declare_pointers(arguments: Iterable[Any] | None, loads: Pointers, stores: Pointers) -> None:
    """An interpreted kernel's accesses: to its tensors, or with None to any that there is."""
    if not ((mode := Placement.active) and mode.is_tracking):
        return
    checker = mode.checker
    if arguments is None:
        every = (*checker.memories.values(), *checker.others)
        memories = [m for m in every if loads.enter(m.span) or stores.enter(m.span)]
    else:
        tags = dict.fromkeys(map(tag_of, tensors_in(arguments)))
        memories = [tag for tag in tags if isinstance(tag, Memory)]
    for memory in memories:
        checker.touch(memory, False, Within(loads, memory.span))
        checker.touch(memory, True, Within(stores, memory.span))


def make_host_wait_for(*tensors: Tensor) -> None:
    """For a stand-in whose original copies these to the host, unless they are there."""
    with DisableTorchFunction():
        mode = Placement.active
        if mode and mode.is_tracking and any(is_on_device(tag_of(t)) for t in tensors):
            mode.checker.begin(sites.running())
            declare(tensors)
            mode.checker.make_host_wait()


def touches_of(operation: "partial[Any]", result: Any) -> tuple[list[Touch], bool]:
    """What a recorded operator touches, and whether that depends on the values of its indices."""
    operator: Any = operation.func
    name, args, kwargs = operator.__name__.partition(".")[0], operation.args, operation.keywords
    declared = operator._schema.arguments
    given = dict(zip((one.name for one in declared), args, strict=False)) | kwargs
    changed = (
        given.get(one.name) for one in declared if one.alias_info and one.alias_info.is_write
    )
    inputs, written = tensors_in(given.values()), tensors_in(changed)
    found = list(touches(name, inputs, list(map(tag_of, inputs)), written, args, kwargs))
    for tensor in tensors_in([result]):
        if isinstance(tag := tag_of(tensor), Memory) and not any(tensor is w for w in written):
            found.append((tag, True, View(tensor)))
    return found, name in SELECTIONS
