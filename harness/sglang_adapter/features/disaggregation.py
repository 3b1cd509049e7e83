"""Prefill and decode servers over SGLang's Mooncake backend, with the network replaced."""

import concurrent.futures
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import zmq

from specdiff.cases.case import Case
from specdiff.cases.choices import SeededChooser
from specdiff.cases.features import SWITCHES
from specdiff.cases.features.disaggregation import reserved_tokens
from specdiff.cases.features.hicache import DIRECT_COPIES
from specdiff.harness.cluster import network, threads
from specdiff.harness.cluster.calls import ClockJump, Idle
from specdiff.harness.cluster.network import HOST, Frames, Write
from specdiff.harness.device.raw_copies import CardOfAGPU
from specdiff.harness.device.streams.placement import unwatched
from specdiff.harness.device.streams.rdma import Card
from specdiff.harness.faults import Stub
from specdiff.harness.hooks import Function, replace, replace_module, setting, wrap
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features import hicache
from specdiff.harness.sglang_adapter.features.record import SCHEDULER, Adapter, after, seen_if
from specdiff.harness.sglang_adapter.loop import bootstrap
from specdiff.harness.sglang_adapter.loop.bootstrap import CONNECTIONS
from specdiff.harness.sglang_adapter.loop.request_ids import index_of
from specdiff.harness.sglang_adapter.variables import overriding
from specdiff.harness.trace.events import (
    Admitted,
    ClockJumped,
    HeldToDeadline,
    MetadataRows,
    Received,
)

_MOONCAKE = "sglang.srt.disaggregation.mooncake.conn"
_PREFILL = "sglang.srt.disaggregation.prefill"
_DECODE = "sglang.srt.disaggregation.decode"
_COPY = Name(f"{_PREFILL}:async_d2h")
_RECEIVER = f"{CONNECTIONS}:CommonKVReceiver"
_REQUESTS, _SESSIONS = Name(f"{CONNECTIONS}:requests"), Name(f"{CONNECTIONS}:_bootstrap_sessions")
_SOCKETS = Name(f"{_RECEIVER}._socket_cache")
_ENGINE = Name(
    "sglang.srt.distributed.device_communicators.mooncake_transfer_engine:_mooncake_transfer_engine"
)
_SETTINGS = Name("sglang.srt.runtime_context:get_disagg")
TURN_PERCENT = 45  # with `late_transfers`, of a thread in a tick
LAST_FAILING_WRITE = 5
SECONDS_IN_A_TICK = 1.0  # for a decode server's deadlines
_NO_RING = {"SGLANG_ENABLE_DFLASH_DRAFT_KV_RING": False}


class Network:
    """This rank's end of it."""

    now: "Network"

    def __init__(self, case: Case) -> None:
        self._chooser = SeededChooser(case.seed, "threads", current.place.index)
        failing = SeededChooser(case.seed, "write").integer(0, LAST_FAILING_WRITE)
        fails = "failed_transfer" in case.switches and current.place.rank == 0
        network.Socket.card = card = Card() if current.history.device == "cpu" else CardOfAGPU()
        self.engine = network.TransferEngine(failing if fails else None, card)
        threads.Thread.started, threads.Queue.made = [], []
        threads.Queue.slow = "late_transfers" in case.switches
        self.socket, self.bootstrap = network.Socket(), bootstrap.Bootstrap()
        self.seconds = 0.0  # on the clock that times the other server out
        self._registrations = deque[bootstrap.Registration]()
        self._hears_late = "late_registration" in case.switches and current.place.role == "decode"

    def take_a_turn(self, mail: list[Any]) -> bool:
        """Delivers the mail and runs the threads. Returns whether they have work left."""
        for item in mail:
            if isinstance(item, Write):
                self.engine.take(item)
            elif isinstance(item, Frames):
                self.socket.inbox.put(item.parts)
            elif isinstance(item, ClockJump):
                self.seconds = item.seconds
                current.write(ClockJumped(item.seconds))
            else:
                self._registrations.append(item)
        due = current.trace.tick % 2 if self._hears_late else len(self._registrations)
        for _ in range(min(due, len(self._registrations))):
            self.bootstrap.take(self._registrations.popleft())
        for thread in self._chooser.shuffled(threads.Thread.started):
            if not threads.Queue.slow or self._chooser.chance(TURN_PERCENT):
                thread.take_a_turn()
        if swallowed := self.engine.stray or self.bootstrap.fault:
            raise swallowed
        if self.engine.has_failed:
            current.saw("failed_transfer")
        return bool(self._registrations) or any(queue.items for queue in threads.Queue.made)


@contextmanager
def _connected() -> Iterator[None]:
    Network.now = own = Network(current.case)
    current.history.network = own
    engines = Stub(TransferEngine=lambda: own.engine)
    with ExitStack() as stack:
        stack.enter_context(replace_module("mooncake", Stub(engine=engines)))
        stack.enter_context(replace_module("mooncake.engine", engines))
        # DP attention rules out a draft's ring, and SGLang needs both servers to agree.
        stack.enter_context(overriding(_NO_RING if current.place.any_dp else {}))
        fresh = {_REQUESTS: own.bootstrap, _SESSIONS: Stub(), _SOCKETS: {}, _ENGINE: None}
        for name, value in fresh.items():
            stack.enter_context(setting(name, value))
        yield


@wrap(f"{SCHEDULER}.get_new_prebuilt_batch")
def _receiving(build: Function, scheduler: Any, *args: Any, **kwargs: Any) -> Any:
    reported = {req.rid: req.cached_tokens for req in scheduler.waiting_queue}
    batch = build(scheduler, *args, **kwargs)
    for req in batch.reqs if batch else ():
        # A decode server with a cache has added its own hit.
        cached = reported[req.rid] if "decode_cache" in current.case.switches else req.cached_tokens
        current.write(Received(index_of(req.rid), len(req.output_ids), cached))
    return batch


@wrap(f"{_DECODE}:DecodePreallocQueue.move_preallocated")
def _admitting(admit: Function, queue: Any, *args: Any, **kwargs: Any) -> Any:
    def active() -> set[int]:
        reqs = current.history.client.reqs.items()
        running = ((at, req) for at, req in reqs if not (req.finished() or req.to_finish))
        return {at for at, req in running if req.kv.req_pool_idx is not None}

    before, admitted = active(), admit(queue, *args, **kwargs)
    if active() - before:
        with unwatched():
            memory = current.history.memory()
        running = [
            (req.seqlen, len(req.origin_input_ids) + req.sampling_params.max_new_tokens)
            for req in queue.scheduler.running_batch.reqs
        ]
        current.write(Admitted(len(active()), len(memory.free) + len(memory.cached), running))
    return admitted


@wrap(f"{_DECODE}:DecodeTransferQueue.resolve_deferred_releases")
def _holding(resolve: Function, queue: Any) -> None:
    """A failed transfer's slots are held until a deadline, and a request may wait for them."""
    resolve(queue)
    current.history.busy |= queue.has_pending_deferred_releases()


@wrap(f"{_DECODE}:DecodeTransferQueue._observe_deferred_kv_release")
def _releasing(observe: Function, queue: Any, *, outcome: str, **others: object) -> None:
    if outcome == "timeout":
        current.write(HeldToDeadline())
    observe(queue, outcome=outcome, **others)


@wrap(f"{SCHEDULER}.run_event_loop")
def _ending(loop: Function, scheduler: Any) -> None:
    try:
        loop(scheduler)
    except Idle:
        rows, reqs = scheduler.req_to_metadata_buffer_idx_allocator, current.history.client.reqs
        if not current.history.busy and all(req.finished() for req in reqs.values()):
            current.write(MetadataRows(rows.size, list(rows.free_slots)))
        raise


@wrap("sglang.srt.disaggregation.utils:ReqToMetadataIdxAllocator.free")
def _reused_at_once(free: Function, rows: Any, index: int) -> None:
    """As on a busy server, where all the other rows are taken."""
    free(rows, index)
    rows.free_slots.rotate()


@wrap(f"{_PREFILL}:_rows_on_host")
def _not_yet_read(copy_rows: Function, payload: object) -> Any:
    """It makes an array of pinned memory, which a thread reads only after the copy's event."""
    copy = _COPY.get()

    def lazily(rows: Any) -> Stub:
        pinned = copy(rows)
        with unwatched():
            array = pinned.numpy()
        return Stub(numpy=lambda: array)

    with nullcontext() if isinstance(payload, list) else setting(_COPY, lazily):
        return copy_rows(payload)


def _scatter_the_pool(scheduler: Any) -> None:
    """As a server's is after a while. A transfer then has many blocks, unlike on the two sides."""
    allocator = scheduler.token_to_kv_pool_allocator
    with unwatched():
        pages = (allocator.full_attn_allocator if current.case.swa_pool else allocator).free_pages
        chooser = SeededChooser(current.case.seed, "pages", current.place.node)
        pages.copy_(pages[chooser.shuffled(range(len(pages)))])


def _seen_in_its_flag(switch: str) -> Adapter:
    """Evidence: the running server has the switch's setting."""
    ((flag, value),) = SWITCHES[switch].flags.items()
    return Adapter(hooks=[seen_if(switch, lambda _: getattr(_SETTINGS(), flag) == value)])


def _flags(case: Case) -> dict[str, object]:
    flags: dict[str, object] = {
        "disaggregation_mode": current.place.role,
        "disaggregation_transfer_backend": "mooncake",
        "disaggregation_bootstrap_port": bootstrap.PORT,
        "host": HOST,
        "num_reserved_decode_tokens": reserved_tokens(case),
    }
    # A retracted request's keys wait in a pool on the host.
    decoding = {"disable_radix_cache": True, **DIRECT_COPIES}
    return flags | (decoding if current.place.role == "decode" else {})


_CLOCK = Stub(**vars(time) | {"monotonic": lambda: SECONDS_IN_A_TICK * current.trace.tick})
_THREADING = Stub(**vars(threading) | {"Thread": threads.Thread, "Event": threads.NeverSet})
_FUTURES = Stub(as_completed=list, ThreadPoolExecutor=threads.Executor)
_FUTURES.wait, _FUTURES.CancelledError = concurrent.futures.wait, concurrent.futures.CancelledError
_HOOKS = [
    *(_receiving, _admitting, _holding, _releasing, _ending, _not_yet_read),
    replace(f"{_DECODE}:time", _CLOCK),
    replace(f"{CONNECTIONS}:time", Stub(**vars(time) | {"time": lambda: Network.now.seconds})),
    *(replace(f"{module}:threading", _THREADING) for module in (CONNECTIONS, _MOONCAKE)),
    *(replace(f"{m}:concurrent", Stub(futures=_FUTURES)) for m in (CONNECTIONS, _MOONCAKE)),
    replace(f"{_MOONCAKE}:FastQueue", threads.Queue),
    replace(f"{CONNECTIONS}:web", bootstrap.WEB),
    replace(f"{CONNECTIONS}:zmq", Stub(**vars(zmq) | {"Context": network.Context})),
    replace(f"{_RECEIVER}._ctx", network.Context()),
    replace(
        f"{CONNECTIONS}:get_zmq_socket_on_host",
        lambda *args, **kwargs: (network.own_port(), Network.now.socket),
    ),
]
ADAPTERS = {
    "disaggregated": Adapter(
        hooks=_HOOKS,
        emulated=hicache.ADAPTERS["hicache"].emulated,
        prepare=hicache.ADAPTERS["hicache"].prepare,
        context=_connected,
        flags=_flags,
    ),
    "fragmented": Adapter(hooks=[after("__init__", _scatter_the_pool), _reused_at_once]),
    "decode_cache": Adapter(hooks=[seen_if("decode_cache", lambda s: not s.tree_cache.disable)]),
    **{
        name: _seen_in_its_flag(name)
        for name in (
            *("prompts_only", "backup_in_tensors", "optimistic_prefill", "late_allocation"),
            *("slow_polling", "early_first_token"),
        )
    },
}
