"""Takes a workload through one of SGLang's backends."""

from typing import Any

import torch
from sglang.srt.layers.attention.attention_registry import ATTENTION_BACKENDS
from sglang.srt.layers.attention.hybrid_attn_backend import HybridAttnBackend
from sglang.srt.speculative.draft_utils import DraftBackendFactory
from torch import Tensor

from specdiff.cases.case import Request
from specdiff.harness.backends.record import Backend
from specdiff.harness.device.guards import GuardBands
from specdiff.harness.device.snapshot import Snapshot
from specdiff.harness.faults import Violation, under_test
from specdiff.harness.kernels.taps import outputs_unread
from specdiff.harness.lane import Lane
from specdiff.harness.names import call
from specdiff.harness.observation import Cache, Observation
from specdiff.harness.placement import PlacedBatch, Placement, slots_by_token
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.features.sparse import prepare_sparse_kernels
from specdiff.harness.sglang_adapter.flags import server_args_for
from specdiff.harness.sglang_adapter.passes import legacy
from specdiff.harness.sglang_adapter.passes.batches import Batches
from specdiff.harness.sglang_adapter.passes.graph_runner import GraphRunner, Outputs, request_width
from specdiff.harness.sglang_adapter.passes.model import Model
from specdiff.harness.sglang_adapter.passes.runner import Runner, copies_prefix_tails
from specdiff.harness.transfers import any_set, to_device, wait_for
from specdiff.harness.workload import Workload
from specdiff.reference.modes import Mode

_BATCH_INPUTS = (
    *("req_pool_indices", "seq_lens", "seq_lens_cpu", "out_cache_loc", "positions"),
    *("extend_seq_lens", "extend_prefix_lens"),
)


def run(backend: Backend, workload: Workload, lane: Lane) -> Observation:
    prepare_sparse_kernels(backend, lane)
    with server_args_for(backend, workload.case, lane) as server_args:
        return _Server(backend, workload, server_args).observe()


class _Server:
    """One deployment, from start-up to the judged batch."""

    def __init__(self, backend: Backend, workload: Workload, server_args: Any) -> None:
        self._workload, self._server_args = workload, server_args
        case = self._case = workload.case
        self._columns = releases.row_width(server_args, case.context_len)
        self._placement = Placement(case, self._columns, self._reserve)
        with under_test():  # It builds SGLang's pools.
            runner = self._runner = Runner(workload, server_args, self._placement, self._columns)
        graphed = case.execution == "graph"
        tokens = case.max_batch_size * request_width(case) if graphed else workload.call_tokens
        self._model = Model(backend.serving(case), workload, runner, tokens)
        self._guards = GuardBands("sglang.")
        with under_test(), outputs_unread():
            with self._guards:
                self._attention = self._create_backend(backend)
                if recurrent := self._model.recurrent:
                    self._attention = recurrent.hybrid_backend(self._attention)
            runner.attn_backend = self._attention
            shares = not releases.lacks(releases.RUNNER_IDS.find(), "bind_and_verify_backends")
            if shares and not case.grows_branches:
                runner.runner_ids.bind_and_verify_backends([self._attention])
            self._graphs = (
                GraphRunner(case, runner, self._attention, self._model, self._guards)
                if graphed
                else None
            )
        host_lens = (
            case.host_lens
            or not case.judged_mode.speculative
            or releases.needs_host_lengths(server_args, self._attention)
        )
        self._batches = Batches(case, runner, host_lens)

    def observe(self) -> Observation:
        case, workload = self._case, self._workload
        for requests in case.earlier:
            placed = self._admit(self._placement.place(requests))
            with under_test(), outputs_unread():
                self._forward(self._batches.prepare(placed))

        placed = self._admit(self._placement.place(case.requests))
        table = Snapshot({"req_to_token": self._runner.req_to_token_pool.req_to_token})
        slots = slots_by_token(workload, placed)
        for layer, cache in zip(workload.layers, self._caches(slots, slots[:0]), strict=True):
            cache.fill(workload, layer)
        if case.mode == Mode.IDLE:
            with under_test(), outputs_unread():
                self._idle()
        self._model.load_workload()
        if recurrent := self._model.recurrent:
            recurrent.load(placed)
        with under_test():
            batch = self._batches.prepare(placed)
        scratch = slots[:0]
        if case.grows_branches:
            scratch = self._adopt_draft_slots(placed, batch.out_cache_loc, slots)
        if selection := self._model.selection:
            selection.load(slots)

        inputs = Snapshot(self._inputs(batch))
        with under_test():
            outputs = self._forward(batch)
            if recurrent and case.mode == Mode.TARGET_VERIFY:
                recurrent.commit(batch)
        changed = self._check_memory([table, inputs])
        return Observation(
            *(self._model.by_token(outputs), self._caches(slots, scratch), changed),
            index_keys=selection.index_keys() if selection else [],
            states=recurrent.observed(outputs[0][len(workload.layers) :]) if recurrent else [],
        )

    def _check_memory(self, snapshots: list[Snapshot]) -> list[str]:
        """Checks the guard bands and names the changed inputs, in one wait if all is well."""
        flags = self._guards.damage() + [flag for one in snapshots for flag in one.close()]
        if self._graphs:
            flags, snapshots = flags + self._graphs.changes, snapshots + self._graphs.snapshots
        if not any_set(flags):
            return []
        self._guards.check()
        return sorted({name for snapshot in snapshots for name in snapshot.changed()})

    def _create_backend(self, backend: Backend) -> Any:
        case, runner = self._case, self._runner
        if not case.mode.record.on_draft:
            if not backend.phases:
                return ATTENTION_BACKENDS[backend.name](runner)
            return HybridAttnBackend(
                runner, *(ATTENTION_BACKENDS[b.name](runner) for b in backend.phases)
            )
        factory = call(
            DraftBackendFactory,
            {"server_args": self._server_args},
            draft_model_runner=runner,
            topk=case.topk,
            speculative_num_steps=case.steps,
        )
        if case.grows_branches:
            return factory.create_decode_backend()
        return factory.create_draft_extend_backend()

    def _reserve(self, request: Request) -> int:
        slots = self._case.new_tokens(request)
        if self._case.grows_branches:
            slots = releases.draft_slots(self._server_args) or self._case.topk * legacy.branch_span(
                self._case, request.prefix
            )
        if request.prefix + slots > self._columns:
            raise Violation(
                "bounds",
                "request row too short",
                f"a request with {request.prefix} tokens takes {slots} more slots for this step,"
                f" but a row of req_to_token has {self._columns} columns",
            )
        return slots

    def _admit(self, placed: PlacedBatch) -> PlacedBatch:
        self._runner.req_to_token_pool.req_to_token.copy_(placed.table, non_blocking=True)
        return placed

    def _forward(self, batch: Any) -> Outputs:
        # FlashInfer plans into pinned memory, which the previous pass may still be copying from.
        if self._case.earlier or self._case.mode == Mode.IDLE:
            wait_for(self._workload.device)
        if self._graphs:
            return self._graphs.replay(batch)
        with self._guards:
            self._attention.init_forward_metadata(batch)
        self._guards.check()
        return self._model.forward(self._attention, batch)

    def _idle(self) -> None:
        if self._graphs:
            self._graphs.replay(self._batches.idle(0))
        elif self._case.topk:
            # The eager runner plans nothing for an empty batch.
            self._attention.forward_metadata = None
            self._model.forward(self._attention, self._batches.idle(0))
        else:
            self._forward(self._batches.idle(len(self._case.requests)))

    def _inputs(self, batch: Any) -> dict[str, Tensor]:
        inputs = {
            **{name: getattr(batch, name) for name in _BATCH_INPUTS},
            "custom_mask": getattr(batch.spec_info, "custom_mask", None),
            **self._model.inputs(),
        }
        return {name: tensor for name, tensor in inputs.items() if tensor is not None}

    def _adopt_draft_slots(self, placed: PlacedBatch, chosen: Tensor, slots: Tensor) -> Tensor:
        """Puts SGLang's choice of draft slots into `slots`. Returns where it copies prefix tails.

        Any layout will do in which each branch and step has a slot of its own, from its request's
        reserve.
        """
        case, by_request = self._case, chosen.cpu().view(-1, self._case.topk, self._case.steps)
        scratch = [by_request.new_empty(0)]
        for index, mine in enumerate(by_request):
            request = case.requests[index]
            reserve = placed.following_slots(index, self._reserve(request))
            if len(set(mine.flatten().tolist()) & set(reserve.tolist())) != mine.numel():
                message = f"request {index} got draft slots that are repeated or not its own"
                raise Violation("writes", "draft slots", f"{message}: {mine.tolist()}")
            if copies_prefix_tails(case):
                tail = torch.arange(-(request.prefix % case.page_size), 0)
                scratch.append((mine[1:, :1] + tail).flatten())
        by_step = by_request[..., :-1].mT.flatten()
        slots[: self._workload.new_tokens] = to_device(by_step, slots.device)
        return to_device(torch.cat(scratch).long(), slots.device)

    def _caches(self, slots: Tensor, scratch: Tensor) -> list[Cache]:
        pool, caches = self._runner.token_to_kv_pool, []
        full = windowed = (slots, scratch)
        if self._case.swa_pool and any(kind.reach.local for kind in self._workload.kinds):
            mapping = pool.full_to_swa_index_mapping
            windowed = (mapping[slots], mapping[scratch])
        for index, layer in enumerate(self._workload.layers):
            places = windowed if layer.reach.local else full
            v = None if self._case.mla else pool.get_value_buffer(index)
            caches.append(Cache(pool.get_key_buffer(index), v, *places))
        return caches
