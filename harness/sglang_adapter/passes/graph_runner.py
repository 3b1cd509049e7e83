"""Capture and replay, calling the backend as SGLang's three graph runners do.

They differ in what they hand to the backend at replay, and those differences are kept.
"""

import copy
from functools import partial
from typing import Any

import torch
from sglang.srt.model_executor.forward_batch_info import ForwardBatch, ForwardMode
from sglang.srt.speculative.eagle_info import EagleDraftInput
from torch import Tensor
from torch.nn.functional import pad

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.harness.device.graphs import Graph
from specdiff.harness.device.guards import GuardBands
from specdiff.harness.device.snapshot import Snapshot
from specdiff.harness.faults import Stub
from specdiff.harness.kernels.taps import (
    Logged,
    check_launches,
    logging_launches,
    report_launches,
    with_lasting_metadata,
)
from specdiff.harness.names import Name, call
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.passes import legacy
from specdiff.harness.sglang_adapter.passes.batches import draft_extend_input, verify_input
from specdiff.harness.sglang_adapter.passes.model import Model
from specdiff.harness.sglang_adapter.passes.other_verifies import captured_input
from specdiff.harness.sglang_adapter.passes.runner import Runner
from specdiff.reference.modes import Mode

Outputs = list[list[Tensor]]
_REPLAY_VIEW = Name(
    "sglang.srt.model_executor.runner.decode_cuda_graph_runner:build_replay_fb_view"
)


def request_width(case: Case) -> int:
    """Queries per request in one call of a captured model."""
    return case.topk if case.grows_branches else case.new_tokens(case.requests[0])


class GraphRunner:
    def __init__(
        self, case: Case, runner: Runner, attention: Any, model: Model, guards: GuardBands
    ) -> None:
        if releases.lacks(attention, "init_forward_metadata_out_graph"):
            attention = legacy.PositionalGraphCalls(attention)
        self._case, self._runner, self._attention, self._model = case, runner, attention, model
        self._drafting = case.grows_branches
        self._mode = ForwardMode.DECODE if self._drafting else ForwardMode[case.judged_mode.name]
        # The buffers around each replay, and the flags that tell of a change in them.
        self.snapshots: list[Snapshot] = []
        self.changes: list[Tensor] = []
        self._width = request_width(case)
        self._slots_per_request = self._width * (case.steps if self._drafting else 1)
        largest = case.max_batch_size
        with guards:
            attention.init_cuda_graph_state(largest, largest * self._width)
        single = attention.attn_backends[0] if self._drafting else attention
        diffusion = case.mode == Mode.DLLM_EXTEND
        self._fill = self._width if diffusion else single.get_cuda_graph_seq_len_fill_value()
        self._buffers = self._allocate(largest)
        # Largest first, as in a server: all sizes share the backend's buffers.
        sizes = sorted({largest, len(case.requests) + case.padding}, reverse=True)
        self._graphs = {size: self._capture(size) for size in sizes}

    def replay(self, batch: Any) -> Outputs:
        size = min(size for size in self._graphs if size >= batch.batch_size)
        graph, launches, planned = self._graphs[size]
        self._load(batch, size)
        view = self._view(batch, size)
        loaded = Snapshot({name: b for name, b in vars(self._buffers).items() if b is not None})
        if self._case.late_tree:
            self._plan_before_the_tree(view, size)
        else:
            self._attention.init_forward_metadata_out_graph(view)
        check_launches(planned)
        graph.replay()
        check_launches(launches)  # Some metadata is only built inside the graph.
        report_launches(launches)
        self.snapshots.append(loaded)
        self.changes += loaded.close()
        return graph.outputs

    def _plan_before_the_tree(self, view: Any, size: int) -> None:
        """Plans while the tree mask is still unwritten, as a server with a plan stream does."""
        mask = view.spec_info.custom_mask
        tree = mask.clone()
        mask.fill_(True)
        self._attention.init_forward_metadata_out_graph(view)
        mask.copy_(tree)
        self._attention.update_verify_buffers_to_fill_after_draft(view.spec_info, size)

    def _allocate(self, size: int) -> Stub:
        tokens = size * self._width
        on: dict[str, Any] = {"device": self._runner.device}
        mask_size = (size * self._fill + tokens) * self._width
        return Stub(
            input_ids=torch.zeros(tokens, dtype=torch.int64, **on),
            positions=torch.zeros(tokens, dtype=torch.int64, **on),
            out_cache_loc=torch.zeros(size * self._slots_per_request, dtype=torch.int64, **on),
            req_pool_indices=torch.zeros(size, dtype=torch.int64, **on),
            seq_lens=torch.full((size,), self._fill, dtype=torch.int64, **on),
            seq_lens_cpu=torch.full((size,), self._fill, dtype=torch.int64, device="cpu"),
            extend_seq_lens=torch.full((size,), self._width, dtype=torch.int32, **on),
            custom_mask=torch.ones(mask_size, dtype=torch.bool, **on),
            mamba_track_indices=None,
        )

    def _capture(self, size: int) -> tuple[Graph[Outputs], list[Logged], list[Logged]]:
        """The graph, its launches, and those of them that can be checked before a replay."""
        case, buffers, tokens = self._case, self._buffers, size * self._width
        batch = call(
            ForwardBatch,
            forward_mode=self._mode,
            batch_size=size,
            input_ids=buffers.input_ids[:tokens],
            positions=buffers.positions[:tokens],
            out_cache_loc=buffers.out_cache_loc[: size * self._slots_per_request],
            req_pool_indices=buffers.req_pool_indices[:size],
            seq_lens=buffers.seq_lens[:size],
            seq_lens_cpu=buffers.seq_lens_cpu[:size],
            seq_lens_sum=size * self._fill,
            spec_algorithm=self._runner.spec_algorithm,
        )
        if self._drafting:
            batch.spec_info = EagleDraftInput()
        elif case.mode == Mode.DRAFT_EXTEND_V2:
            batch.spec_info = draft_extend_input(case, size, self._runner.device)
            batch.extend_seq_lens = buffers.extend_seq_lens[:size]
            batch.extend_seq_lens_cpu = [self._width] * size
        elif ALGORITHMS[case.algorithm].own_verify:
            batch.spec_info = captured_input(case, self._runner, buffers, tokens)
        elif case.topk:
            batch.spec_info = verify_input(
                case, draft_token=None, positions=None, custom_mask=buffers.custom_mask
            )
        releases.bind_for_capture(self._runner, batch)
        self._attention.init_forward_metadata_out_graph(batch, in_capture=True)
        passes: list[list[Logged]] = []

        def forward() -> Outputs:
            with logging_launches() as launches:
                self._attention.init_forward_metadata_in_graph(batch)
                outputs = self._model.forward(self._attention, batch)
            passes.append(launches)
            return outputs

        after_warm_up = getattr(self._attention, "on_after_cuda_graph_warmup", None)
        graph = Graph(forward, torch.device(self._runner.device), after_warm_up)
        # What a CUDA graph allocates holds other data until its replay. A warm-up has its own.
        return graph, passes[-1], with_lasting_metadata(passes[0], passes[-1])

    def _load(self, batch: Any, size: int) -> None:
        padding = {"seq_lens": self._fill, "seq_lens_cpu": self._fill}
        for name in ("req_pool_indices", "out_cache_loc", "positions", *padding):
            buffer, values = getattr(self._buffers, name), getattr(batch, name)
            if values is None:
                continue
            if size != batch.batch_size:
                buffer.fill_(padding.get(name, 0))
            buffer[: len(values)] = values

    def _view(self, batch: Any, size: int) -> Any:
        buffers, real, tokens = self._buffers, batch.batch_size, size * self._width
        if batch.forward_mode.is_idle() and batch.spec_info is not None:
            batch.spec_info.custom_mask = buffers.custom_mask
        view = call(
            _REPLAY_VIEW.find() or legacy.replay_view,
            forward_batch=batch,
            buffers=buffers,
            bs=size,
            raw_bs=real,
            num_tokens=tokens,
            seq_len_fill_value=self._fill,
            capture_forward_mode=self._mode,
            is_encoder_decoder=False,
            global_num_tokens_cpu=None,
        )
        if self._drafting:
            # The draft runner pads the batch itself, all but its out_cache_loc.
            padded, view.positions = copy.copy(batch), buffers.positions[:tokens]
            padded.seq_lens_cpu = view.seq_lens_cpu
            if size != real:
                padded.seq_lens, padded.seq_lens_sum = view.seq_lens, view.seq_lens_sum
                padded.req_pool_indices, padded.positions = view.req_pool_indices, view.positions
                padded.batch_size = view.batch_size
            if not releases.RUNNER_IDS.is_excused:  # From then on it pads that too.
                padded.out_cache_loc = buffers.out_cache_loc[: size * self._slots_per_request]
                padded.num_padding = size - real
            return padded
        if self._case.mode == Mode.DRAFT_EXTEND_V2:
            # The draft-extend runner passes its buffers whole.
            view.req_pool_indices, view.seq_lens = buffers.req_pool_indices, buffers.seq_lens
            view.seq_lens_cpu = None if batch.seq_lens_cpu is None else buffers.seq_lens_cpu
            view.out_cache_loc = buffers.out_cache_loc[: real * self._width]
            if hasattr(view, "num_padding"):
                del view.num_padding
            info, extended = batch.spec_info, partial(pad, pad=(0, size - real), value=self._width)
            info.num_correct_drafts = extended(info.num_correct_drafts)
            info.num_accept_tokens = extended(info.num_accept_tokens)
            batch.spec_info.extend_seq_lens_cpu = [self._width] * size
            batch.spec_info.extend_seq_lens_tensor = buffers.extend_seq_lens[:size]
        return view
