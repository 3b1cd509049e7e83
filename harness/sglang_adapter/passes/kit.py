"""Runs a case's shape through SGLang's own `attention_unittest` kit, for the benchmark."""

import gc
import unittest

import torch
from sglang.srt.model_executor.forward_batch_info import ForwardMode
from sglang.test.kits.attention_unittest.attention_methods import dense_attention
from sglang.test.kits.attention_unittest.runner_modes import (
    cuda_graph_decode_runner,
    speculative_draft_extend_runner,
    speculative_draft_runner,
    speculative_target_verify_runner,
)

from specdiff.cases.case import Case
from specdiff.reference.modes import Mode

_RUNNERS = {
    (Mode.EXTEND, "eager"): dense_attention.run_dense_attention_case,
    (Mode.DECODE, "eager"): dense_attention.run_dense_attention_case,
    (Mode.TARGET_VERIFY, "eager"): speculative_target_verify_runner.run_dense_spec_verify_case,
    (Mode.DECODE, "graph"): cuda_graph_decode_runner.run_dense_cuda_graph_decode_case,
    (Mode.DRAFT_DECODE, "graph"): (
        speculative_draft_runner.run_dense_eagle_draft_cuda_graph_runner_case
    ),
    (Mode.DRAFT_EXTEND_V2, "graph"): (
        speculative_draft_extend_runner.run_dense_eagle_draft_extend_v2_cuda_graph_runner_case
    ),
}


def run(backend: str, case: Case, device: str) -> None:
    gc.unfreeze()  # As in its own tests. A frozen heap is specdiff's tuning, not the kit's.
    drafting = case.grows_branches
    shape = dense_attention.DenseAttentionCase(
        name="benchmark",
        backend=backend,
        forward_mode=ForwardMode.DECODE if drafting else ForwardMode[case.mode.name],
        num_heads=case.q_heads,
        num_kv_heads=case.kv_heads,
        page_size=case.page_size,
        prefix_lens=tuple(request.prefix for request in case.requests),
        extend_lens=tuple(map(case.new_tokens, case.requests)),
    )
    options: dict[str, object] = {"topk": case.topk} if case.topk else {}
    if case.execution == "graph":
        options["cuda_graph_capture_batch_size"] = case.max_batch_size
    if drafting:
        options["speculative_num_steps"] = case.steps
        options["speculative_num_draft_tokens"] = case.draft_tokens
    _RUNNERS[case.mode, case.execution](
        unittest.TestCase(),
        shape,
        head_dim=case.head_dim,
        hidden_size=case.q_heads * case.head_dim,
        max_context_len=case.context_len,
        dtype=getattr(torch, case.dtype),
        device=device,
        **options,
    )
