"""Plays a history to SGLang's event loop, and writes what the scheduler does to the trace."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import torch

from specdiff.cases.features.operations import updates_weights
from specdiff.cases.features.runtime import has_streams_within_a_step
from specdiff.harness.backends.record import Backend
from specdiff.harness.cluster.agreement import check_agreement
from specdiff.harness.cluster.calls import Idle
from specdiff.harness.cluster.processes import Link
from specdiff.harness.device.graph_pool import GraphPool
from specdiff.harness.device.guards import GuardBands
from specdiff.harness.device.launches import forget_launches, note_replay, watching
from specdiff.harness.device.stalls import stalling
from specdiff.harness.device.streams.placement import unwatched
from specdiff.harness.faults import under_test
from specdiff.harness.hooks import Function, installed, replace, setting, wrap
from specdiff.harness.kernels.taps import Logged, check_launches, logging_launches, untapped
from specdiff.harness.lane import Lane
from specdiff.harness.names import Name
from specdiff.harness.oracles.history.requests import Requests
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features import features_hooked
from specdiff.harness.sglang_adapter.features.graphs import FULL_GRAPHS
from specdiff.harness.sglang_adapter.features.record import SCHEDULER, target_of
from specdiff.harness.sglang_adapter.features.sparse import prepare_sparse_kernels
from specdiff.harness.sglang_adapter.loop import scheduler_state
from specdiff.harness.sglang_adapter.loop.call_log import CallLog
from specdiff.harness.sglang_adapter.loop.client import Client
from specdiff.harness.sglang_adapter.loop.emulation import emulation
from specdiff.harness.sglang_adapter.loop.models import Toys
from specdiff.harness.sglang_adapter.loop.request_ids import index_of
from specdiff.harness.sglang_adapter.loop.server import serving
from specdiff.harness.sglang_adapter.loop.streams import virtual_streams
from specdiff.harness.trace.events import (
    Call,
    Copied,
    Ended,
    Idled,
    Launched,
    MinimumLowered,
    Planned,
    Ran,
    Rejected,
    Settled,
    Versions,
)
from specdiff.harness.transfers import wait_for

_MANAGERS = "sglang.srt.managers"
_RETRACT = Name(f"{_MANAGERS}.scheduler:TEST_RETRACT")
_EXIT = Name(f"{SCHEDULER}.gracefully_exit")
_MULTIMODAL = Name("sglang.srt.configs.model_config:ModelConfig.is_multimodal")


class History:
    """What the hooks of one history share. A subclass reads its kind of model."""

    def __init__(self, script: Requests, lane: Lane) -> None:
        self.device, self.client = lane.device, Client(script, current.place)
        self.guards, self.graph_pool = GuardBands("sglang."), GraphPool()
        self.captured: dict[tuple[int, object], tuple[list[Logged], set[Launched]]] = {}
        self.copied: dict[int, dict[str, torch.Tensor]] = {}  # by result: its fields on the device
        self.relayed: list[Any] = []  # on a first stage, the batches that await their tokens
        self.network: Any = None  # between a prefill and a decode server
        self.busy = True  # whether the last tick had a batch
        self.scheduler: Any = None
        self.emitted_at: Any = None  # the last batch's tokens, for a run that follows them back

    def indices(self, reqs: Iterable[Any]) -> list[int]:
        return [index_of(req.rid) for req in reqs]

    def begin_tick(self) -> list[Any]:
        """Waits for this rank's turn, if it has peers. Returns the client's messages."""
        if Link.now:
            mail = Link.now.call(self.client.report(current.trace.tick, busy=self.busy))
        current.trace.next_tick()
        self.busy = bool(self.network and self.network.take_a_turn(mail))
        with unwatched():
            return self.client.messages(current.trace.tick, self.scheduler.tokenizer)

    def memory(self) -> Planned:
        raise NotImplementedError

    def forget_calls(self) -> None:
        raise NotImplementedError

    def calls(self, requests: list[int]) -> list[Call]:
        """Reads what the models did in the last batch."""
        raise NotImplementedError


class ToyHistory(History):
    def __init__(self, backend: Backend, script: Script, lane: Lane) -> None:
        super().__init__(script, lane)
        self.script = script
        self.toys = Toys(script.case, backend, script.models, CallLog(lane.device))

    def memory(self) -> Planned:
        return scheduler_state.toy_memory_of(self.scheduler, self.client.reqs, self.script)

    def forget_calls(self) -> None:
        self.toys.log.clear()

    def calls(self, requests: list[int]) -> list[Call]:
        if updates_weights(self.script.case):
            current.write(Versions(self.toys.log.versions()))
        return self.toys.log.calls()


def run(backend: Backend, script: Script, lane: Lane) -> None:
    history = ToyHistory(backend, script, lane)
    current.play(history)
    prepare_sparse_kernels(backend, lane)
    stalls = lane.real and has_streams_within_a_step(script.case)
    with stalling(script.case.seed) if stalls else nullcontext():
        play(history, lane, features_hooked(script.case, lane), serving(history.toys, lane))


def run_unread(backend: Backend, script: Script, lane: Lane) -> None:
    """Traces only what the client gets. Any other read would make the host wait for the device."""
    current.play(history := ToyHistory(backend, script, lane))
    hooked, started = features_hooked(script.case, lane), serving(history.toys, lane)
    with untapped(), stalling(script.case.seed) if lane.real else nullcontext():
        play(history, lane, hooked, started, reading=False)
    wait_for(lane.device)
    if overrun := history.guards.first_overrun():
        current.write(overrun)


def play(
    history: History,
    lane: Lane,
    hooked: AbstractContextManager[None],
    started: AbstractContextManager[Any],
    *,
    reading: bool = True,
) -> None:
    """`hooked` wraps the driver's own hooks, and `started` gives the scheduler."""
    alone, place = not Link.now, current.place
    own = () if lane.real else emulation(lane.architecture, current.case.execution, alone=alone)
    loop = "prefill stage" if place.role == "prefill" and place.case.pp > 1 else place.role
    driving = [
        *_DRIVING,
        _PLANNING[loop],
        _QUEUEING[bool(place.requests)],
        *[_receiving] * alone,
    ]
    readers = [_READING_MEMORY[loop], *_READING, *[_copying] * lane.real]
    readers += [_reading_while_paused] if current.case.commands else []
    with (
        installed((*own, *driving, *(readers if reading else ()))),
        hooked,
        nullcontext(()) if lane.real else virtual_streams() as waits,
        watching() as launches,
        under_test(),
        started as server,
    ):
        forget_launches()  # Those of warm-up passes, which nobody judges.
        history.scheduler = server
        with suppress(Idle):
            server.run_event_loop()
    limits = {i: req.sampling_params.max_new_tokens for i, req in history.client.reqs.items()}
    waiting = sorted({site.function for site in waits})
    current.write(Ended(limits, sorted(launches), waiting))


@wrap(f"{SCHEDULER}.init_memory_pools", must_run=True)
def _guarded(make_pools: Function, scheduler: Any) -> None:
    with current.history.guards:
        make_pools(scheduler)


@wrap(f"{SCHEDULER}.init_all_cuda_graphs", must_run=True)
def _capturing(capture: Function, scheduler: Any) -> None:
    # A real model with M-RoPE is multimodal. Elsewhere that would need a processor of images.
    config = target_of(scheduler).model_config
    real = current.case.has_real_models and config.is_multimodal
    with setting(_MULTIMODAL, real or "mrope" in current.case.switches, on=config):
        capture(scheduler)


@wrap(f"{SCHEDULER}.process_input_requests", must_run=True)
def _receiving(process: Function, scheduler: Any, received: list[Any]) -> None:
    process(scheduler, [*received, *current.history.begin_tick()])


def _queueing(add: Function, scheduler: Any, req: Any, *args: Any, **kwargs: Any) -> None:
    index, client, sampling = index_of(req.rid), current.history.client, req.sampling_params
    if "not support" in (reason := getattr(req.to_finish or req.finished_reason, "message", "")):
        current.write(Rejected(index, reason))
    if sampling.min_new_tokens < client.min_tokens(index):
        current.write(MinimumLowered(index, sampling.max_new_tokens))
    client.reqs[index] = req
    add(scheduler, req, *args, **kwargs)


def _planning(get_plan: Function, scheduler: Any, *args: Any, **kwargs: Any) -> Any:
    history, tick = current.history, current.trace.tick
    with setting(_RETRACT, tick in current.case.retractions):
        plan = get_plan(scheduler, *args, **kwargs)
    history.busy |= bool(plan.batch_to_run or history.relayed)
    if current.case.hicache and not plan.batch_to_run:  # Polling a copy would use up the ticks.
        wait_for(history.device)
    if not Link.now:
        setting(_EXIT, history.client.is_done(tick, busy=history.busy), on=scheduler)
    return plan


def _reading_memory(get_plan: Function, scheduler: Any, *args: Any, **kwargs: Any) -> Any:
    plan = get_plan(scheduler, *args, **kwargs)
    _write_the_memory()
    return plan


@wrap(f"{SCHEDULER}._record_scheduler_state_for_paused_engine")
def _reading_while_paused(record: Function, scheduler: Any) -> None:
    record(scheduler)
    _write_the_memory()


def _write_the_memory() -> None:
    if current.case.hicache:  # It may be loading a prefix.
        wait_for(current.history.device)
    with unwatched():
        current.write(current.history.memory())


@wrap(f"{SCHEDULER}.run_batch")
def _running(run_batch: Function, scheduler: Any, batch: Any, *args: Any, **kwargs: Any) -> Any:
    history = current.history
    with unwatched():
        requests, spans = history.indices(batch.reqs), scheduler_state.spans_of(batch)
        history.forget_calls()
    unfinished = batch.chunked_req and index_of(batch.chunked_req.rid)
    decoding = history.indices(batch.decoding_reqs or ())
    wait_for(history.device)
    with logging_launches():
        result = run_batch(scheduler, batch, *args, **kwargs)
    wait_for(history.device)
    if not current.place.is_last_stage:  # Its tokens come later, from the last.
        history.relayed.append((requests, spans, unfinished, decoding))
        return result
    with unwatched():
        _write_the_batch(result, requests, spans, unfinished, decoding)
        if not (requests or current.case.has_real_models):
            alone = scheduler_state.drafts_alone(scheduler, current.case)
            current.write(Idled(history.toys.log.entries(), batch.is_extend_in_batch, alone))
        if overrun := history.guards.first_overrun():
            current.write(overrun)
    return result


def _write_the_batch(
    result: Any,
    requests: list[int],
    spans: list[range] | None,
    unfinished: int | None,
    decoding: list[int],
) -> None:
    history = current.history
    history.emitted_at = result.next_token_ids
    width = result.speculative_num_draft_tokens or 0
    emitted = scheduler_state.emitted_in(result, len(requests))
    caps, whole = releases.newer(result, "cap_lens"), releases.newer(result, "block_accept_lens")
    if caps is not None:
        current.saw("ragged")
    caps = [width] * len(requests) if caps is None else caps.tolist()
    uncut = () if whole is None else whole.tolist()
    if len(current.place.twins) > 1:
        check_agreement(dict(zip(requests, emitted, strict=True)))
    calls = history.calls(requests)
    current.write(Ran(requests, spans, calls, emitted, width, caps, unfinished, decoding, uncut))


@wrap(f"{_MANAGERS}.utils:GenerationBatchResult.copy_to_cpu")
def _copying(copy: Function, result: Any, *args: object, **kwargs: object) -> None:
    """Not on virtual streams, where keeping a tensor alive would hide its reuse."""
    fields = {"tokens": result.next_token_ids, "accept lengths": result.accept_lens}
    current.history.copied[id(result)] = {k: v for k, v in fields.items() if torch.is_tensor(v)}
    copy(result, *args, **kwargs)


@wrap(f"{SCHEDULER}.process_batch_result")
def _settling(process: Function, scheduler: Any, batch: Any, result: Any) -> None:
    for field, source in current.history.copied.pop(id(result), {}).items():
        copy = result.next_token_ids if field == "tokens" else result.accept_lens
        current.write(Copied(field, source.flatten().tolist(), copy.flatten().tolist()))
    if current.history.relayed:
        with unwatched():
            _write_the_batch(result, *current.history.relayed.pop(0))
    before = list(map(scheduler_state.counters_of, batch.reqs))
    process(scheduler, batch, result)
    current.write(Settled(before, list(map(scheduler_state.counters_of, batch.reqs))))


def _send(sender: object, output: Any, recv_obj: object = None) -> None:
    with unwatched():
        for sent in scheduler_state.messages_in(output, of_toys=not current.case.has_real_models):
            current.write(sent)


@wrap(f"{FULL_GRAPHS}.capture_one")
def _logging(capture: Function, graphs: Any, key: object, forward: Function, **hooks: Any) -> None:
    def logged() -> object:
        with logging_launches() as launches, watching() as seen:
            current.history.captured[id(graphs), key] = launches, seen
            return forward()

    capture(graphs, key, logged, **hooks)


@wrap(f"{FULL_GRAPHS}.replay")
def _replaying(replay: Function, graphs: Any, key: object, *args: Any, **kwargs: Any) -> object:
    """A replay runs no Python, so the captured launches are checked again after it."""
    outputs = replay(graphs, key, *args, **kwargs)
    launches, seen = current.history.captured[id(graphs), key]
    with unwatched():
        check_launches(launches)
    note_replay(seen)
    return outputs


_PLANNERS = {
    "whole": f"{SCHEDULER}.get_next_batch_to_run",
    **{role: f"{SCHEDULER}.get_next_disagg_{role}_batch_to_run" for role in ("prefill", "decode")},
    "prefill stage": f"{SCHEDULER}.get_new_batch_prefill",
}
_PLANNING = {role: wrap(place, must_run=True)(_planning) for role, place in _PLANNERS.items()}
_READING_MEMORY = {role: wrap(place)(_reading_memory) for role, place in _PLANNERS.items()}
_READING = (_running, _settling, _logging, _replaying)
# By whether the rank is sent a request.
_QUEUEING = [
    wrap(f"{SCHEDULER}._add_request_to_queue", must_run=m)(_queueing) for m in (False, True)
]
_DRIVING = (
    *(_guarded, _capturing),
    replace(f"{_MANAGERS}.scheduler:TEST_RETRACT_INTERVAL", 1),
    replace(f"{_MANAGERS}.scheduler_components.output_sender:SenderWrapper.send_output", _send),
)
