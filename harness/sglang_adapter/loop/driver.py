"""Plays a history to SGLang's event loop, and reports what the scheduler does."""

from array import array
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any
from unittest import mock

from sglang.srt.managers import io_struct, scheduler
from sglang.srt.managers.scheduler_components.output_sender import SenderWrapper
from sglang.srt.sampling.sampling_params import SamplingParams

from specdiff.harness.backends.record import Backend
from specdiff.harness.device.guards import GuardBands
from specdiff.harness.device.sightings import forget_sightings
from specdiff.harness.faults import under_test
from specdiff.harness.kernels.taps import logging_launches
from specdiff.harness.lane import Lane
from specdiff.harness.oracles.history.events import Ended, Event, Ran, Settled
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.loop import books
from specdiff.harness.sglang_adapter.loop.emulation import (
    capturing_on_the_cpu,
    checking_replays,
    emulate_loop,
)
from specdiff.harness.sglang_adapter.loop.models import CallLog
from specdiff.harness.sglang_adapter.loop.server import server_flags, serving
from specdiff.harness.transfers import wait_for

# Ticks without a batch, after the last scripted event, that mean the scheduler has stopped.
IDLE_TICKS = 3


def run(backend: Backend, script: Script, lane: Lane, report: Callable[[Event], None]) -> None:
    if not lane.real:
        emulate_loop(lane.architecture)
    log, guards = CallLog(lane.device), GuardBands("sglang.")

    @releases.following_renames
    class Observed(scheduler.Scheduler):  # type: ignore[misc]
        """A scheduler that takes scripted requests, and reports each turn (tick) of its loop."""

        def init_memory_pools(self) -> None:
            with guards:
                super().init_memory_pools()

        def init_all_cuda_graphs(self) -> None:
            recording = script.case.execution == "graph" and not lane.real
            with capturing_on_the_cpu(self) if recording else nullcontext():
                super().init_all_cuda_graphs()

        def process_input_requests(self, received: list[Any]) -> None:
            super().process_input_requests(client.messages())

        def _add_request_to_queue(self, req: Any, *args: Any, **kwargs: Any) -> None:
            client.reqs[books.index_of(req.rid)] = req
            super()._add_request_to_queue(req, *args, **kwargs)

        def get_next_batch_to_run(self, *args: Any, **kwargs: Any) -> Any:
            retract = client.tick in script.case.retractions
            with mock.patch.multiple(scheduler, TEST_RETRACT=retract, TEST_RETRACT_INTERVAL=1):
                plan = super().get_next_batch_to_run(*args, **kwargs)
            report(books.memory_of(self, client.reqs))
            self.gracefully_exit = client.is_done(busy=bool(plan.batch_to_run))
            return plan

        def run_batch(self, batch: Any, *args: Any, **kwargs: Any) -> Any:
            requests, spans = [books.index_of(req.rid) for req in batch.reqs], _spans(batch)
            log.clear()
            wait_for(lane.device)
            with logging_launches():
                result = super().run_batch(batch, *args, **kwargs)
            wait_for(lane.device)
            report(Ran(requests, spans, log.calls(), _emitted(result, len(requests))))
            guards.check()
            return result

        def process_batch_result(self, batch: Any, result: Any) -> None:
            before = list(map(books.counters_of, batch.reqs))
            super().process_batch_result(batch, result)
            report(Settled(before, list(map(books.counters_of, batch.reqs))))

    def send(sender: object, output: Any, recv_obj: object = None) -> None:
        for message in books.messages_in(output):
            report(message)

    client, flags = _Client(script), server_flags(backend, script.case, lane)
    with (
        under_test(),
        checking_replays(),
        mock.patch.object(SenderWrapper, "send_output", send),
        serving(Observed, flags, script.models, log) as server,
    ):
        forget_sightings()  # Those of warm-up passes, which nobody judges.
        server.run_event_loop()
    limits = {index: req.sampling_params.max_new_tokens for index, req in client.reqs.items()}
    report(Ended(limits))


class _Client:
    def __init__(self, script: Script) -> None:
        self._script = script
        self.tick, self._idle = -1, 0
        self.reqs: dict[int, Any] = {}
        requests = script.case.requests
        self._last_event = max(max(request.arrives, request.abort) for request in requests)
        # A tick that runs a batch advances a token or more, or follows a retraction.
        self._last_tick = self._last_event + 4 * len(requests) * script.case.context_len

    def messages(self) -> list[Any]:
        self.tick += 1
        numbered = list(enumerate(self._script.case.requests))
        arriving = [self._generate(i) for i, request in numbered if request.arrives == self.tick]
        aborted = [i for i, request in numbered if request.abort and request.abort == self.tick]
        return arriving + [io_struct.AbortReq(rid=books.request_id(i)) for i in aborted]

    def is_done(self, *, busy: bool) -> bool:
        self._idle = 0 if busy or self.tick < self._last_event else self._idle + 1
        return self._idle >= IDLE_TICKS or self.tick >= self._last_tick

    def _generate(self, index: int) -> Any:
        stop = self._script.stop_token(index)
        sampling = SamplingParams(
            temperature=0,
            max_new_tokens=self._script.case.requests[index].limit or None,
            stop_token_ids=None if stop is None else [stop],
        )
        sampling.normalize(None)
        unused = ("input_text", "input_embeds", "mm_inputs", "token_type_ids", "token_ids_logprob")
        return io_struct.TokenizedGenerateReqInput(
            **dict.fromkeys(unused),
            rid=books.request_id(index),
            input_ids=array("q", self._script.prompts[index]),
            sampling_params=sampling,
            return_logprob=False,
            logprob_start_len=-1,
            top_logprobs_num=0,
            stream=True,
        )


def _spans(batch: Any) -> list[range] | None:
    if not batch.forward_mode.is_extend():
        return None
    pairs = zip(batch.prefix_lens, batch.extend_lens, strict=True)
    return [range(prefix, prefix + extend) for prefix, extend in pairs]


def _emitted(result: Any, requests: int) -> list[list[int]]:
    tokens = result.next_token_ids.view(requests, -1).tolist()
    counts = [1] * requests if result.accept_lens is None else result.accept_lens.tolist()
    return [row[:count] for row, count in zip(tokens, counts, strict=True)]
