"""Tags each tensor that torch makes, and tells the checker what each call touches."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunction
from torch.overrides import TorchFunctionMode
from torch.utils import _device

from specdiff.harness.device.streams import operations, sites
from specdiff.harness.device.streams.clocks import DEVICE, Event
from specdiff.harness.device.streams.footprints import Selection, View
from specdiff.harness.device.streams.operations import tensors_in
from specdiff.harness.device.streams.races import Checker, Memory
from specdiff.harness.device.streams.tags import (
    DEVICE_AS_CPU,
    DeviceName,
    Tag,
    Where,
    is_on_device,
    names_device,
    tag_of,
)
from specdiff.harness.device.streams.waits import MAY_WAIT, makes_host_wait
from specdiff.harness.faults import HarnessFault

ACTS_FOR_CODE_UNDER_TEST = True
Function = Callable[..., Any]
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
_TAKING_BOTH = operations.INDEXING | operations.OF_ITS_SHAPE


class Placement(TorchFunctionMode):
    """`on_cuda` says which modules are told that the device is a GPU."""

    active: "Placement | None" = None

    def __init__(self, checker: Checker, on_cuda: Callable[[str], bool]) -> None:
        super().__init__()
        self.checker, self._on_cuda = checker, on_cuda
        self.in_kernel = False  # All that a stand-in does is one launch, on untagged temporaries.
        self._handlers: dict[Function, Function | None] = {}

    @property
    def is_tracking(self) -> bool:
        return self.checker.watching and not Event.capturing

    def __torch_function__(
        self, func: Function, types: object, args: Arguments = (), kwargs: Keywords | None = None
    ) -> Any:
        try:
            handler = self._handlers[func]
        except KeyError:
            handler = self._handlers[func] = self._handler_for(func)
        if handler:
            return handler(func, args, kwargs or {})
        return func(*args, **kwargs) if kwargs else func(*args)

    def place(self, tensor: Tensor, where: Where) -> Tag:
        """Tags a new storage."""
        tag: Tag = "pageable"
        if where != "pageable":
            tag = self.checker.allocated(tensor, pinned=where == "pinned")
        tensor.untyped_storage().tag = tag  # type: ignore[attr-defined]
        return tag

    def touch(self, tensor: Tensor, writes: bool, selection: Selection | None = None) -> None:
        if isinstance(tag := tag_of(tensor), Memory) and self.is_tracking:
            self.checker.touch(tag, writes, View(tensor, selection))

    def _handler_for(self, func: Any) -> Function | None:
        name = getattr(func, "__name__", "")
        if name in ("__get__", "__set__"):
            asking = {"device": self._device_of, "is_cpu": self._is_cpu}
            return asking.get(getattr(func.__self__, "__name__", "")) if name == "__get__" else None
        if isinstance(func, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            if not str(func).startswith("aten."):
                return self._custom
            name = name.partition(".")[0]
        if name in operations.WITHOUT_ACCESS:
            return None
        if name in operations.MOVING:
            return partial(self._move, name)
        own = {
            "device": self._device_named,
            "is_pinned": self._is_pinned,
            "_parse_to": self._parsed,
            "copy_": self._copy,
        }
        return own.get(name, partial(self._compute, name, operations.changes_first_argument(name)))

    def _device_for_the_asker(self) -> torch.device:
        frame = sys._getframe(3)
        while frame.f_code.co_name == "__torch_function__" and frame.f_back:
            frame = frame.f_back
        return DEVICE if self._on_cuda(frame.f_globals.get("__name__", "")) else DEVICE_AS_CPU

    def _device_of(self, func: Function, args: Arguments, kwargs: Keywords) -> Any:
        disguised = not self.in_kernel and is_on_device(tag_of(args[0]))
        return self._device_for_the_asker() if disguised else func(*args)

    def _is_cpu(self, func: Function, args: Arguments, kwargs: Keywords) -> bool:
        return not (is_on_device(tag_of(args[0])) and self._device_for_the_asker() is DEVICE)

    def _is_pinned(self, func: Function, args: Arguments, kwargs: Keywords) -> bool:
        return isinstance(tag := tag_of(args[0]), Memory) and tag.pinned

    def _device_named(self, func: Function, args: Arguments, kwargs: Keywords) -> Any:
        if len(args) == 1 and isinstance(args[0], DeviceName):
            return self._device_for_the_asker()
        return func(*args, **kwargs)

    def _parsed(self, func: Function, args: Arguments, kwargs: Keywords) -> Any:
        """`Module.to` passes on the device that this gives."""
        device, *others = func(*args, **kwargs)
        named = any(isinstance(value, DeviceName) for value in (*args, *kwargs.values()))
        return DEVICE_AS_CPU if named else device, *others

    def _custom(self, func: Any, args: Arguments, kwargs: Keywords) -> Any:
        """Its body is Python, whose own calls say what it touches."""
        with self:
            return torch._C._dispatch_call_boxed(
                getattr(func, "default", func)._handle, *args, **kwargs
            )

    def _wait(self) -> None:
        """Only SGLang's own calls count, since a wait that is not there would hide races."""
        if self.is_tracking and _called_by_sglang():
            self.checker.make_host_wait()

    def _move(self, name: str, func: Function, args: Arguments, kwargs: Keywords) -> Any:
        if self.in_kernel:
            return self._compute(name, False, func, args, kwargs)
        source = args[0]
        where, args, kwargs = _destination(name, args[1:], kwargs)
        stays = where != "pinned" and (where == "device") == is_on_device(tag_of(source))
        if where == "pinned" and self._is_pinned(func, (source,), {}):
            return source
        if not where or stays:
            return self._compute("to", False, Tensor.to, (source, *args), kwargs)
        self.checker.begin(sites.running())
        blocking = not (kwargs.get("non_blocking") or any(value is True for value in args))
        result = source.to(*args, **kwargs)
        result = result.clone() if result is source else result
        self.place(result, "pinned" if where == "pageable" and not blocking else where)
        self._transferred(source, result, blocking=blocking)
        return result

    def _copy(self, func: Function, args: Arguments, kwargs: Keywords) -> Any:
        target, source, *how = args
        may_cross = isinstance(source, Tensor) and not self.in_kernel
        if not may_cross or is_on_device(tag_of(target)) == is_on_device(tag_of(source)):
            return self._compute("copy_", True, func, args, kwargs)
        self.checker.begin(sites.running())
        func(*args, **kwargs)
        self._transferred(source, target, blocking=not (kwargs.get("non_blocking") or any(how)))
        return target

    def _transferred(self, source: Tensor, target: Tensor, *, blocking: bool) -> None:
        tags = tag_of(source), tag_of(target)
        if any(map(is_on_device, tags)):
            self.touch(source, False)
            self.touch(target, True)
            # A copy to pageable memory returns only once it is over.
            if all(tags) and (blocking or tags[1] == "pageable") and source.numel():
                self._wait()

    def _compute(
        self, name: str, changes: bool, func: Function, args: Arguments, kwargs: Keywords
    ) -> Any:
        inputs = tensors_in((*args, *kwargs.values()) if kwargs else args)
        tags = [tag_of(tensor) for tensor in inputs]
        on_device = any(map(is_on_device, tags))
        where: Where | None = None
        if not self.in_kernel:
            where = "device" if on_device else "pageable" if any(tags) else None
            if name in operations.CONVERTING and args and isinstance(args[0], Tensor):
                moving = {key: kwargs[key] for key in ("device", "dtype") if kwargs.get(key)}
                return self._move("to", func, args[:1], moving | {"copy": name == "tensor"})
            if not inputs or "device" in kwargs or "pin_memory" in kwargs:
                where, kwargs = _made_on(func, kwargs, where)
            self.checker.begin(sites.running())
        result = func(*args, **kwargs)
        if name in operations.TO_NUMPY and isinstance(tags[0], Memory) and tags[0].pinned:
            tags[0].exported = self.checker.step
        if not (where or on_device):
            return result
        fresh = _fresh(result, inputs)
        placed = [self.place(tensor, where) for tensor in fresh] if where else ()
        if not self.is_tracking:
            return result
        written = _written(changes, args, kwargs)
        if written or fresh or name in operations.READING_WITH_NO_RESULT:
            touch = self.checker.touch if on_device else self.checker.touch_from_host
            for memory, writes, view in touches(name, inputs, tags, written, args, kwargs):
                touch(memory, writes, view)
            for tensor, tag in zip(fresh, placed, strict=False):
                if where == "device" and isinstance(tag, Memory) and "empty" not in name:
                    self.checker.touch(tag, True, View(tensor))
            if on_device and "pageable" in tags and not self.in_kernel:
                _check_mixing(name, inputs, tags)
        if name in MAY_WAIT and not self.in_kernel:
            uploads = name in operations.FROM_DATA and where == "device" and result.numel()
            if uploads or (on_device and makes_host_wait(name, args, kwargs)):
                for number in () if written or fresh else inputs[1:]:  # as the bound of a view
                    self.touch(number, False)
                self._wait()
        return result


def touches(
    name: str,
    inputs: list[Tensor],
    tags: list[Tag],
    written: list[Tensor],
    args: Arguments,
    kwargs: Keywords,
) -> Iterator[tuple[Memory, bool, View]]:
    for at, (tensor, tag) in enumerate(zip(inputs, tags, strict=True)):
        if type(tag) is Memory and (at or name not in operations.OF_ITS_SHAPE):
            selection = None if at else operations.selection_of(name, args, kwargs)
            writes = bool(written) and any(tensor is one for one in written)
            yield tag, writes, View(tensor, selection)


def _written(changes: bool, args: Arguments, kwargs: Keywords) -> list[Tensor]:
    if changes or kwargs.get("inplace"):
        return tensors_in(args[:1])
    return tensors_in([kwargs["out"]]) if "out" in kwargs else []


def _fresh(result: Any, inputs: list[Tensor]) -> list[Tensor]:
    """The results that have storages of their own."""
    given = [tensor.untyped_storage() for tensor in inputs]
    return [
        tensor
        for tensor in tensors_in((result,))
        if (storage := tensor.untyped_storage()) not in given and not hasattr(storage, "tag")
    ]


def _made_on(func: Function, kwargs: Keywords, usual: Where | None) -> tuple[Where, Keywords]:
    """Where a factory puts its tensor, and the arguments that make it on this CPU."""
    device, pinned = kwargs.get("device"), kwargs.get("pin_memory")
    if device is None and func in _device._device_constructors():
        device = _device.CURRENT_DEVICE
    if pinned:
        return "pinned", kwargs | {"pin_memory": False, "device": "cpu"}
    if device is not None and names_device(device):
        return "device", kwargs | {"device": "cpu"}
    return usual if usual and device is None else "pageable", kwargs


def _destination(
    name: str, args: Arguments, kwargs: Keywords
) -> tuple[Where | None, Arguments, Keywords]:
    """Where a move goes, if it says so, and the arguments of `to` that do the rest of it."""
    named: dict[str, Where] = {"cpu": "pageable", "cuda": "device", "pin_memory": "pinned"}
    if name in named:
        return named[name], (), {"non_blocking": kwargs.get("non_blocking", False)}
    given = args[0] if args and not isinstance(args[0], torch.dtype) else kwargs.get("device")
    if isinstance(given, Tensor):
        where: Where = "device" if is_on_device(tag_of(given)) else "pageable"
        return where if tag_of(given) else None, (given.dtype, *args[1:]), kwargs
    if given is None or str(given) == "meta":
        return None, args, kwargs
    where = "device" if names_device(given) else "pageable"
    if "device" in kwargs:
        return where, args, {key: kwargs[key] for key in kwargs.keys() - {"device"}}
    return where, ("cpu", *args[1:]), kwargs


def _check_mixing(name: str, inputs: list[Tensor], tags: list[Tag]) -> None:
    """A GPU refuses such a call. If SGLang is right, a tag is wrong, and could hide races."""
    of_host = (tensor for tensor, tag in zip(inputs, tags, strict=True) if tag == "pageable")
    mixes = name not in _TAKING_BOTH and any(one.dim() and one.numel() for one in of_host)
    if mixes and _called_by_sglang():
        place = sites.place(sites.running())
        raise HarnessFault(f"{name} at {place} is given tensors of both the host and the device")


def _called_by_sglang() -> bool:
    frame = sys._getframe(1)
    while frame.f_back:
        if frame.f_globals is not globals() and (own := sites.package_of(frame.f_code.co_filename)):
            return own == "sglang"
        frame = frame.f_back
    return False


@contextmanager
def unwatched() -> Iterator[None]:
    """For specdiff's own reading and writing, which is no part of the server."""
    if (mode := Placement.active) and mode.checker.before_step:
        mode.checker.before_step(None)
    with DisableTorchFunction():
        yield
