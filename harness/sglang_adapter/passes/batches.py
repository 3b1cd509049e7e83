"""Builds each mode's ForwardBatch through the functions that a server uses."""

from collections.abc import Sequence
from typing import Any

import torch
from sglang.srt.managers.schedule_batch import Req, ScheduleBatch
from sglang.srt.model_executor.forward_batch_info import (
    CaptureHiddenMode,
    ForwardBatch,
    ForwardMode,
)
from sglang.srt.sampling.sampling_params import SamplingParams
from sglang.srt.speculative.eagle_info import (
    EagleDraftExtendInput,
    EagleDraftInput,
    EagleVerifyInput,
)
from torch import Tensor

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.harness.faults import Stub, Violation
from specdiff.harness.names import Name, call
from specdiff.harness.placement import PlacedBatch
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.passes import legacy
from specdiff.harness.sglang_adapter.passes.other_verifies import fill_verify
from specdiff.harness.sglang_adapter.passes.runner import VOCAB_SIZE, Runner, copies_prefix_tails
from specdiff.harness.transfers import to_device
from specdiff.reference.modes import Layout, Mode
from specdiff.reference.tokens import tokens_of

_COMMON = "sglang.srt.speculative.eagle_worker_common"
_PREPARE_DRAFT = Name(f"{_COMMON}:prepare_for_draft")
_PREPARE_EXTEND = Name(f"{_COMMON}:prepare_for_draft_extend")
_PREPARE_VERIFY = Name("sglang.srt.speculative.eagle_utils:eagle_prepare_for_verify")
# Tells SGLang's preparation that a graph runner will do the planning.
_PLANS_ELSEWHERE = Stub(can_run_graph=lambda batch: True, can_run=lambda batch: True)


def verify_input(case: Case, **tensors: Tensor | None) -> Any:
    unused = ("retrieve_index", "retrieve_next_token", "retrieve_next_sibling", "retrieve_cum_len")
    return call(
        EagleVerifyInput,
        dict.fromkeys((*unused, "capture_hidden_mode", "seq_lens_sum", "seq_lens_cpu")),
        **tensors,
        spec_steps=case.steps,
        topk=case.topk,
        draft_token_num=case.draft_tokens,
    )


def draft_extend_input(case: Case, size: int, device: str) -> Any:
    # Attention covers the whole width, however many tokens were accepted.
    accepted = torch.arange(size, dtype=torch.int32, device=device) % (case.steps + 1) + 1
    return call(
        EagleDraftExtendInput,
        num_correct_drafts=accepted - 1,
        num_accept_tokens=accepted,
        num_tokens_per_req=case.draft_tokens,
        num_tokens_for_logprob_per_req=case.draft_tokens,
    )


class _Received(Req):  # type: ignore[misc]
    """A request whose prompt was prefilled elsewhere. Each release has its names for the range."""

    prefix_len = extend_len = extend_input_len = 0

    def cover(self, start: int, end: int) -> None:
        self.prefix_len, self.fill_ids = start, self.origin_input_ids
        self.extend_len = self.extend_input_len = end - start
        self.extend_range = Stub(start=start, end=end, length=end - start)
        self.extend_end = end

    def get_fill_ids(self) -> Any:
        return self.fill_ids


class Batches:
    """Builds a case's batches. With `host_lens`, speculative ones carry seq_lens_cpu."""

    def __init__(self, case: Case, runner: Runner, host_lens: bool) -> None:
        self._case, self._runner, self._host_lens = case, runner, host_lens

    def prepare(self, placed: PlacedBatch) -> Any:
        case, prefixes = self._case, [request.prefix for request in placed.requests]
        if case.layout == Layout.STATED:
            return self._extend(placed)
        if case.layout == Layout.ONE:
            return self._decode(placed)
        if ALGORITHMS[case.algorithm].own_verify:
            batch = self._schedule(ForwardMode.DECODE, placed.rows, prefixes, True)
            batch.out_cache_loc = self._new_slots(placed)
            fill_verify(case, self._runner, placed.requests, batch)
            return self._forward_batch(batch)
        batch = self._schedule(ForwardMode.DECODE, placed.rows, prefixes, self._host_lens)
        runner, tokens = self._runner, self._zeros(len(prefixes) * case.draft_tokens)
        batch.input_ids = tokens[: len(prefixes)]
        if case.grows_branches:
            prepare, batch.spec_info = _PREPARE_DRAFT, EagleDraftInput()
        elif case.mode == Mode.DRAFT_EXTEND_V2:
            prepare, batch.out_cache_loc = _PREPARE_EXTEND, self._new_slots(placed)
            batch.spec_info = draft_extend_input(case, len(prefixes), runner.device)
        else:
            prepare = _PREPARE_VERIFY
            batch.spec_info = verify_input(case, draft_token=tokens, **self._tree(placed))
        spec_info_names = ("self", "draft_input", "draft_extend_input", "verify_input")
        # Each of the three takes only some of these.
        inputs = dict.fromkeys(spec_info_names, batch.spec_info) | {
            "req_to_token_pool": runner.req_to_token_pool,
            "draft_model_runner": runner,
            "target_worker": Stub(model_runner=runner),
            "cuda_graph_runner": _PLANS_ELSEWHERE,
            "predict": tokens,
            "topk": case.topk,
            "num_steps": case.steps,
            "num_draft_tokens": case.draft_tokens,
            "return_hidden_states_before_norm": False,
        }
        prepared = call(prepare.get(), inputs, batch=releases.for_the_worker(batch))
        prepared = prepared[0] if isinstance(prepared, tuple) else prepared
        if copies_prefix_tails(case) and not releases.draft_slots(runner.server_args):
            pool = runner.token_to_kv_pool
            prepared.out_cache_loc = legacy.paged_draft_slots(case, placed, pool, runner.device)
        return prepared

    def idle(self, padded_rows: int) -> Any:
        """What a rank with no requests runs. Padded rows are row 0, of length 1, at slot 0."""
        case, rows, lengths = self._case, [0] * padded_rows, [1] * padded_rows
        batch = self._schedule(ForwardMode.IDLE, rows, lengths, self._host_lens)
        batch.input_ids, batch.out_cache_loc = self._zeros(padded_rows), self._zeros(padded_rows)
        if case.topk:
            batch.spec_info = EagleVerifyInput.create_idle_input(
                case.topk, case.steps, case.draft_tokens, self._runner.device
            )
        return self._forward_batch(batch)

    def _zeros(self, count: int) -> Tensor:
        return torch.zeros(count, dtype=torch.int64, device=self._runner.device)

    def _new_slots(self, placed: PlacedBatch) -> Tensor:
        counts = map(self._case.new_tokens, placed.requests)
        slots = [placed.following_slots(index, count) for index, count in enumerate(counts)]
        return to_device(torch.cat(slots), self._runner.device)

    def _schedule(self, mode: Any, rows: list[int], lengths: list[int], host_lens: bool) -> Any:
        runner = self._runner
        return call(
            ScheduleBatch,
            reqs=[],
            forward_mode=mode,
            device=runner.device,
            model_config=runner.model_config,
            spec_algorithm=runner.spec_algorithm,
            req_to_token_pool=runner.req_to_token_pool,
            token_to_kv_pool_allocator=runner.token_to_kv_pool_allocator,
            req_pool_indices=to_device(torch.tensor(rows, dtype=torch.int64), runner.device),
            seq_lens=to_device(torch.tensor(lengths, dtype=torch.int64), runner.device),
            seq_lens_cpu=torch.tensor(lengths, dtype=torch.int64) if host_lens else None,
            seq_lens_sum=sum(lengths) if host_lens else None,
        )

    def _forward_batch(self, batch: Any) -> Any:
        return call(
            ForwardBatch.init_new,
            batch=releases.for_the_worker(batch),
            model_runner=self._runner,
            capture_hidden_mode=CaptureHiddenMode.NULL,
            ragged_verify_layout=getattr(batch.spec_info, "ragged_verify_layout", None),
            return_hidden_states_before_norm=False,
        )

    def _extend(self, placed: PlacedBatch) -> Any:
        lengths = [request.prefix + request.extend for request in placed.requests]
        batch = self._schedule(ForwardMode[self._case.mode.name], placed.rows, lengths, True)
        batch.prefix_lens = [request.prefix for request in placed.requests]
        batch.extend_lens = [request.extend for request in placed.requests]
        batch.extend_num_tokens = sum(batch.extend_lens)
        batch.input_ids = self._zeros(batch.extend_num_tokens)
        batch.out_cache_loc = self._new_slots(placed)
        if self._case.mode == Mode.DRAFT_EXTEND:
            device = self._runner.device
            accepted = torch.tensor(batch.extend_lens, dtype=torch.int32, device=device)
            batch.spec_info = EagleDraftExtendInput(
                num_correct_drafts=accepted - 1,
                num_accept_tokens=accepted,
                num_accept_tokens_cpu=batch.extend_lens,
            )
        return self._forward_batch(batch)

    def _decode(self, placed: PlacedBatch) -> Any:
        rows, prefixes = placed.rows, [request.prefix for request in placed.requests]
        if self._case.mode == Mode.PREBUILT:
            rows, prefixes = self._prebuild(placed)
        batch = self._schedule(ForwardMode.DECODE, rows, [n + 1 for n in prefixes], True)
        batch.input_ids, batch.out_cache_loc = self._zeros(len(rows)), self._new_slots(placed)
        return self._forward_batch(batch)

    def _prebuild(self, placed: PlacedBatch) -> tuple[list[int], list[int]]:
        """The rows and lengths that a decode server derives for requests prefilled elsewhere."""
        batch = self._schedule(None, [], [], True)
        sampling = SamplingParams(temperature=0)
        sampling.normalize(None)
        for index, request in enumerate(placed.requests):
            prompt = releases.token_ids([0] * request.prefix)
            req = _Received(str(index), "", prompt, sampling, vocab_size=VOCAB_SIZE)
            releases.kv_record(req, "req_pool_idx").req_pool_idx = placed.rows[index]
            req.output_ids.append(0)  # The prefill server sends its one sampled token along.
            req.prefix_indices = placed.prefix_slots(index)[: request.shared]
            req.cover(request.shared, request.prefix)
            batch.reqs.append(req)
        batch.prepare_for_prebuilt()
        received = [placed.prefix_slots(i)[r.shared :] for i, r in enumerate(placed.requests)]
        if not torch.equal(batch.out_cache_loc.cpu(), torch.cat(received)):
            message = "prepare_for_prebuilt lists other slots than those that received the prompts"
            raise Violation("writes", "prebuilt slots", message)
        return batch.req_pool_indices.tolist(), batch.seq_lens.tolist()

    def _tree(self, placed: PlacedBatch) -> dict[str, Tensor]:
        """The mask and positions, laid out as the tree kernel leaves them."""
        case, width = self._case, self._case.draft_tokens
        owned, full = releases.mask_buffer(self._runner.attn_backend)
        blocks, positions = [], []
        for request in placed.requests:
            tree = request.tree or range(width - 1)
            tokens = tokens_of(Mode.TARGET_VERIFY, request.prefix, width, tree=tree)
            assert tokens.ancestry is not None
            prefix = torch.ones(width, request.prefix if full else 0, dtype=torch.bool)
            blocks.append(torch.cat([prefix, tokens.ancestry], 1).flatten())
            positions.append(tokens.positions[request.prefix :])
        bits, device = torch.cat(blocks), self._runner.device
        if owned is not None:
            mask = owned.fill_(True)
        else:
            # Without host lengths the server sizes the mask for the longest possible requests.
            largest = len(blocks) * width * (case.context_len + width)
            size = len(bits) if self._host_lens else largest
            mask = torch.ones(size, dtype=torch.bool, device=device)
        if len(bits) > len(mask):
            message = f"the tree mask has {len(bits)} entries, but its buffer holds {len(mask)}"
            raise Violation("bounds", "tree mask buffer", message)
        mask[: len(bits)] = to_device(bits, device)
        tree_inputs = {"custom_mask": mask, "positions": to_device(torch.cat(positions), device)}
        if case.recurrent:
            links = torch.tensor([links_of(r.tree or range(width - 1)) for r in placed.requests])
            names = ("retrieve_next_token", "retrieve_next_sibling")
            tree_inputs |= zip(
                names, to_device(links.transpose(0, 1).contiguous(), device), strict=True
            )
        return tree_inputs


def links_of(parents: Sequence[int]) -> tuple[list[int], list[int]]:
    """Each node's first child and its next sibling, or -1. `parents` starts at node 1."""
    children, siblings = [-1] * (len(parents) + 1), [-1] * (len(parents) + 1)
    for node, parent in reversed(list(enumerate(parents, 1))):
        siblings[node], children[parent] = children[parent], node
    return children, siblings
