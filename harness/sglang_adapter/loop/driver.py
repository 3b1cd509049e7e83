"""Plays a history to SGLang's event loop, and reports what the scheduler does."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any
from unittest import mock

from sglang.srt.managers import scheduler
from sglang.srt.managers.scheduler_components.output_sender import SenderWrapper

from specdiff.cases.algorithms.ngram import prompt_window
from specdiff.harness.backends.record import Backend
from specdiff.harness.device.graph_pool import GraphPool
from specdiff.harness.device.guards import GuardBands
from specdiff.harness.device.sightings import forget_sightings
from specdiff.harness.faults import under_test
from specdiff.harness.kernels.taps import logging_launches
from specdiff.harness.lane import Lane
from specdiff.harness.oracles.history.events import Ended, Event, Idled, Ran, Settled
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.emulated_states import (
    emulate_mamba2_prefill_graphs,
    emulate_states,
)
from specdiff.harness.sglang_adapter.loop import books
from specdiff.harness.sglang_adapter.loop.block_sampling import (
    check_greedy_rows,
    checking_estimates,
)
from specdiff.harness.sglang_adapter.loop.call_log import CallLog
from specdiff.harness.sglang_adapter.loop.client import Client
from specdiff.harness.sglang_adapter.loop.emulated_algorithms import (
    emulate_algorithm,
    emulate_rejection,
)
from specdiff.harness.sglang_adapter.loop.emulated_switches import emulate_switch
from specdiff.harness.sglang_adapter.loop.emulation import (
    capturing_on_the_cpu,
    checking_replays,
    emulate_loop,
    recording_graphs,
)
from specdiff.harness.sglang_adapter.loop.late_copies import LateCopies
from specdiff.harness.sglang_adapter.loop.models import Toys
from specdiff.harness.sglang_adapter.loop.ngram_lookups import Lookups
from specdiff.harness.sglang_adapter.loop.other_rank import drafts_alone, other_rank
from specdiff.harness.sglang_adapter.loop.prefill_graphs import prefill_graphs
from specdiff.harness.sglang_adapter.loop.proposals import checking_proposals
from specdiff.harness.sglang_adapter.loop.server import serving
from specdiff.harness.sglang_adapter.sparse_seams import prepare_sparse_kernels
from specdiff.harness.transfers import wait_for


def run(backend: Backend, script: Script, lane: Lane, report: Callable[[Event], None]) -> None:
    if not lane.real:
        emulate_loop(lane.architecture)
        emulate_algorithm(script.case.algorithm)
        if script.case.rejection:
            emulate_rejection()
        if script.case.recurrent:
            emulate_states()
        if script.case.state == "mamba2" and script.case.prefill_graph:
            emulate_mamba2_prefill_graphs()
        for switch in script.case.switches:
            emulate_switch(switch)
    prepare_sparse_kernels(backend, lane)
    log, guards, copies = CallLog(lane.device), GuardBands("sglang."), LateCopies()
    lookups, pool = Lookups(prompt_window(script.case)), GraphPool()

    @releases.following_renames
    class Observed(scheduler.Scheduler):  # type: ignore[misc]
        """A scheduler that takes scripted requests, and reports each turn (tick) of its loop."""

        def init_memory_pools(self) -> None:
            with guards:
                super().init_memory_pools()
            if ring := getattr(self.draft_worker, "draft_kv_ring", None):
                self.draft_worker.draft_model.ring = ring
            if script.case.chained:  # SGLang goes by a list of architectures.
                setattr(
                    self.draft_worker.draft_worker,
                    releases.spelling("chain_mtp_hidden_states"),
                    True,
                )

        def init_all_cuda_graphs(self) -> None:
            recording = script.case.execution == "graph" and not lane.real
            config = self.tp_worker.model_runner.model_config
            with (
                capturing_on_the_cpu(self, script.case) if recording else nullcontext(),
                # A real model with M-RoPE is. Elsewhere that would need a processor of images.
                mock.patch.object(config, "is_multimodal", "mrope" in script.case.switches),
            ):
                super().init_all_cuda_graphs()
            if script.case.algorithm == "dflash":
                # It would sample once, only to measure memory. That takes minutes to compile.
                self.draft_worker.prewarm_sampling = self.tp_worker.model_runner.prewarm_sampling

        def process_input_requests(self, received: list[Any]) -> None:
            super().process_input_requests(client.messages(self.tokenizer))

        def _add_request_to_queue(self, req: Any, *args: Any, **kwargs: Any) -> None:
            books.raise_if_refused(req)
            client.reqs[books.index_of(req.rid)] = req
            super()._add_request_to_queue(req, *args, **kwargs)

        def get_next_batch_to_run(self, *args: Any, **kwargs: Any) -> Any:
            retract = client.tick in script.case.retractions
            with mock.patch.multiple(scheduler, TEST_RETRACT=retract, TEST_RETRACT_INTERVAL=1):
                plan = super().get_next_batch_to_run(*args, **kwargs)
            report(books.memory_of(self, client.reqs, script))
            self.gracefully_exit = client.is_done(busy=bool(plan.batch_to_run))
            return plan

        def run_batch(self, batch: Any, *args: Any, **kwargs: Any) -> Any:
            requests, spans = [books.index_of(req.rid) for req in batch.reqs], _spans(batch)
            unfinished = batch.chunked_req and books.index_of(batch.chunked_req.rid)
            decoding = [books.index_of(req.rid) for req in batch.decoding_reqs or ()]
            log.clear()
            wait_for(lane.device)
            with logging_launches():
                result = super().run_batch(batch, *args, **kwargs)
            wait_for(lane.device)
            width = result.speculative_num_draft_tokens or 0
            emitted = _emitted(result, len(requests))
            caps = getattr(result, "cap_lens", None)
            widths = [width] * len(requests) if caps is None else caps.tolist()
            whole = getattr(result, "block_accept_lens", None)
            ran = Ran(requests, spans, log.calls(), emitted, width, widths, unfinished, decoding)
            ran = ran._replace(lookups=lookups.take(), remembered=frozenset(lookups.remembered))
            report(ran._replace(uncut=() if whole is None else whole.tolist()))
            if not requests:
                report(
                    Idled(log.entries(), batch.is_extend_in_batch, drafts_alone(self.draft_worker))
                )
            elif script.case.selector and not spans:
                check_greedy_rows(self.draft_worker, batch)
            guards.check()
            return result

        def process_batch_result(self, batch: Any, result: Any) -> None:
            copies.check(result)
            before = list(map(books.counters_of, batch.reqs))
            super().process_batch_result(batch, result)
            report(Settled(before, list(map(books.counters_of, batch.reqs))))

    def send(sender: object, output: Any, recv_obj: object = None) -> None:
        for message in books.messages_in(output):
            report(message)

    client, toys = Client(script), Toys(script.case, backend, script.models, log)
    with (
        under_test(),
        nullcontext() if lane.real else recording_graphs(pool),
        checking_replays(),
        # SGLang says that DSPARK's results lie in a graph's buffers, and has them copied at once.
        nullcontext() if script.case.algorithm == "dspark" else copies.watching(),
        checking_proposals() if script.case.rejection else nullcontext(),
        checking_estimates() if script.case.ragged else nullcontext(),
        lookups.watching() if script.case.algorithm == "ngram" else nullcontext(),
        other_rank(script.case, client) if script.case.dp_attention else nullcontext(),
        prefill_graphs(lane, pool) if script.case.prefill_graph else nullcontext(),
        mock.patch.object(SenderWrapper, "send_output", send),
        serving(Observed, toys, lane) as server,
    ):
        if script.case.ragged:  # Otherwise its budget comes from a table of measured speeds.
            server.draft_worker.set_dspark_forced_budget_frac((0.3, 0.5, 0.8)[script.case.seed % 3])
        forget_sightings()  # Those of warm-up passes, which nobody judges.
        server.run_event_loop()
    limits = {index: req.sampling_params.max_new_tokens for index, req in client.reqs.items()}
    report(Ended(limits))


def _spans(batch: Any) -> list[range] | None:
    if not batch.forward_mode.is_extend():
        return None
    pairs = zip(batch.prefix_lens, batch.extend_lens, strict=True)
    return [range(prefix, prefix + extend) for prefix, extend in pairs]


def _emitted(result: Any, requests: int) -> list[list[int]]:
    if not requests:
        return []
    tokens = result.next_token_ids.view(requests, -1).tolist()
    counts = [1] * requests if result.accept_lens is None else result.accept_lens.tolist()
    return [row[:count] for row, count in zip(tokens, counts, strict=True)]
