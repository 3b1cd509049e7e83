"""A process group of torch's whose collectives and messages pass through the coordinator."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import DisableTorchFunction
from torch.utils._python_dispatch import _disable_current_modes

from specdiff.harness.cluster.calls import AwaitReceiver, Channel, Exchange, Expect, Receive, Send
from specdiff.harness.cluster.processes import link
from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.device.streams.clocks import Order, Stream, StreamContext
from specdiff.harness.device.streams.launching import declare
from specdiff.harness.device.streams.tags import is_on_device, record_stream, tag_of
from specdiff.harness.faults import HarnessFault

BACKEND = "specdiff"
_REDUCTIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "SUM": torch.add,
    "MAX": torch.maximum,
    "MIN": torch.minimum,
    "PRODUCT": torch.mul,
    "BOR": torch.bitwise_or,
    "BAND": torch.bitwise_and,
}
_PLUMBING = ("sglang.srt.distributed", "sglang.srt.utils", "sglang.srt.layers.dp_attention")
Results = Callable[[list[Tensor]], Sequence[Tensor]]


class Work(dist.Work):
    def __init__(self, finish: Callable[[], object] = lambda: None) -> None:
        super().__init__()
        self._finish = finish

    def wait(self, timeout: object = None) -> bool:
        finish, self._finish = self._finish, lambda: None
        finish()
        return True


class Group(dist.ProcessGroup):
    """Each collective gives every rank all the inputs, from which it works out its own result."""

    def __init__(self, options: Any, _: object) -> None:
        super().__init__(options.group_rank, options.group_size)  # type: ignore[call-arg]
        place = link().place
        ranks = options.global_ranks_in_group or range(options.group_size)
        self._members = tuple(place.index - place.rank + rank for rank in ranks)
        self._name, self._described = options.group_id, ""
        self._counts = Counter[Channel]()
        self._streams = defaultdict[int, Stream](partial(Stream, name="NCCL's stream"))  # by peer

    def getBackendName(self) -> str:
        return BACKEND

    def _set_group_name(self, name: str) -> None:
        pass

    def _set_group_desc(self, description: str) -> None:
        self._described = f"{description} (group {self._name})"

    @property
    def group_name(self) -> Any:
        return self._name

    def _run(self, kind: str, own: Tensor, outputs: Sequence[Tensor], results: Results) -> Work:
        # A replay has no frames of SGLang's, so the site is that of the capture.
        exchange = partial(self._exchange, kind, _site(), results)
        (as_kernel(exchange) if _on_device(own) else exchange)(own, *outputs)
        return Work()

    def _exchange(self, kind: str, site: str, results: Results, own: Tensor, *out: Tensor) -> None:
        with DisableTorchFunction(), _disable_current_modes():
            if _on_device(own):
                declare([own])
                declare(out, writes=True)
            group, what = (self._described, self._members), f"{kind} of {_size(own)}"
            shares = link().call(Exchange(group, what, site, _bytes(own)))
            for output, value in zip(out, results([_like(own, s) for s in shares]), strict=False):
                output.detach().copy_(value.reshape(output.shape))

    def allreduce(self, tensors: Any, opts: Any = None) -> Work:  # type: ignore[override]
        how = opts.reduceOp.op.name
        return self._run(f"all-reduce ({how})", tensors[0], tensors, lambda s: [_reduced(how, s)])

    def broadcast(self, tensors: Any, opts: Any = None) -> Work:  # type: ignore[override]
        root = opts.rootRank
        outputs = () if root == self.rank() else tensors
        return self._run(f"broadcast from {root}", tensors[0], outputs, lambda s: [s[root]])

    def allgather(self, outputs: Any, tensors: Any, opts: Any = None) -> Work:
        return self._run("all-gather", tensors[0], outputs[0], list)

    def all_gather_single(self, output: Tensor, own: Tensor, opts: Any = None) -> Work:
        return self._run("all-gather", own, [output], lambda shares: [torch.stack(shares)])

    def gather(self, outputs: Any, tensors: Any, opts: Any = None) -> Work:  # type: ignore[override]
        return self._run(f"gather to {opts.rootRank}", tensors[0], next(iter(outputs), ()), list)

    def reduce_scatter_single(self, output: Tensor, own: Tensor, opts: Any = None) -> Work:
        how = opts.reduceOp.op.name
        return self._run(
            f"reduce-scatter ({how})", own, [output], lambda s: [self._part(_reduced(how, s))]
        )

    def all_to_all_single(self, output: Tensor, own: Tensor, *sizes: Any) -> Work:
        if any(sizes[:2]):
            raise HarnessFault("an all-to-all has unequal parts, which no stand-in models")
        return self._run("all-to-all", own, [output], lambda s: [torch.cat([*map(self._part, s)])])

    def barrier(self, opts: Any = None) -> Work:
        link().call(Exchange((self._described, self._members), "a barrier", _site(), None))
        return Work()

    def _part(self, whole: Tensor) -> Tensor:
        return whole.view(self.size(), -1)[self.rank()]

    def _next(self, sender: int, receiver: int, tag: int) -> tuple[Channel, int]:
        channel = self._name, self._members[sender], self._members[receiver], tag
        self._counts[channel] += 1
        return channel, self._counts[channel] - 1

    def send(self, tensors: Any, dstRank: int, tag: int) -> Work:
        channel, number = self._next(self.rank(), dstRank, tag)
        site, on_device = _site(), _on_device(tensors[0])

        def sending(own: Tensor) -> None:
            with DisableTorchFunction():
                declare([own] * on_device)
                link().call(Send(channel, _size(own), site, _bytes(own)))

        if not on_device:  # Gloo makes the host wait until the receiver has asked.
            sending(tensors[0])
            return Work(partial(_await_receiver, channel, number))
        # NCCL reads the tensor on a stream of its own, and `wait` makes only the caller's wait.
        (stream := self._streams[dstRank]).wait_stream(Order.now.stream)
        record_stream(tensors[0], stream)
        with StreamContext(stream):
            as_kernel(sending)(tensors[0])
        return Work(stream.record_event().wait)

    def recv(self, tensors: Any, srcRank: int, tag: int) -> Work:
        channel, number = self._next(srcRank, self.rank(), tag)
        link().call(Expect(channel))
        site, on_device = _site(), _on_device(tensors[0])

        def receiving(own: Tensor) -> None:
            with DisableTorchFunction():
                declare([own] * on_device, writes=True)
                own.copy_(_like(own, link().call(Receive(channel, number, _size(own), site))))

        if not on_device:
            return Work(partial(receiving, tensors[0]))
        earlier_sends = self._streams[srcRank].record_event()

        def finish() -> None:
            earlier_sends.wait()
            as_kernel(receiving)(tensors[0])

        return Work(finish)


def _await_receiver(channel: Channel, number: int) -> None:
    link().call(AwaitReceiver(channel, number, _site()))


def _on_device(tensor: Tensor) -> bool:
    with DisableTorchFunction():
        return tag_of(tensor) is None or is_on_device(tag_of(tensor))


def _size(tensor: Tensor) -> str:
    return f"{tensor.numel()} {str(tensor.dtype).removeprefix('torch.')}"


def _bytes(tensor: Tensor) -> bytes:
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().flatten())
    return flat.view(torch.uint8).numpy().tobytes() if len(flat) else b""


def _like(tensor: Tensor, data: bytes) -> Tensor:
    if not data:
        return torch.empty(tensor.shape, dtype=tensor.dtype)
    octets = torch.from_numpy(np.frombuffer(data, np.uint8).copy())
    return octets.view(tensor.dtype).view(tensor.shape)


def _reduced(how: str, shares: list[Tensor]) -> Tensor:
    total = shares[0]
    for share in shares[1:]:
        total = _REDUCTIONS[how](total, share)
    return total


def _site() -> str:
    """SGLang's two innermost lines, leaving out those that only pass a collective on."""
    frame, lines = sys._getframe(1), list[str]()
    while frame.f_back and len(lines) < 2:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("sglang.") and not module.startswith(_PLUMBING):
            code = frame.f_code
            lines.append(
                f"{code.co_filename.rpartition('/')[2]}:{frame.f_lineno} in {code.co_name}"
            )
        frame = frame.f_back
    return ", from ".join(lines)


dist.Backend.register_backend(BACKEND, Group, extended_api=True, devices=["cpu"])
