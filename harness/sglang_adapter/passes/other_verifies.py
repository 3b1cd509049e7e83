"""The verify passes of NGRAM, DFLASH and DSPARK, whose inputs are not EAGLE's."""

from typing import Any

import torch
from sglang.srt.model_executor.forward_batch_info import ForwardMode
from torch import Tensor

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Batch, Case
from specdiff.harness.faults import Stub
from specdiff.harness.hooks import setting
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter.passes.runner import Runner
from specdiff.harness.transfers import to_device
from specdiff.reference.tokens import Tokens, tokens_of

_SPECULATIVE = "sglang.srt.speculative"
_NGRAM_INPUT = Name(f"{_SPECULATIVE}.ngram_info:NgramVerifyInput")
_BLOCK_INPUT = Name(f"{_SPECULATIVE}.dflash_info:DFlashVerifyInput")
_RAGGED_LAYOUT = Name(f"{_SPECULATIVE}.ragged_verify:RaggedVerifyLayout.from_verify_lens")
_GRAPH_RUNNER = "sglang.srt.model_executor.runner.decode_cuda_graph_runner:DecodeCudaGraphRunner"
_CAPTURED_INPUT = Name(f"{_GRAPH_RUNNER}.get_spec_info")
_CAPTURED_LAYOUT = Name(f"{_GRAPH_RUNNER}._capture_ragged_verify_layout")


def fill_verify(case: Case, runner: Runner, requests: Batch, batch: Any) -> None:
    """Turns a decode batch, which has its slots and host lengths, into the algorithm's verify."""
    verified = [tokens_of(case.mode, r.prefix, case.new_tokens(r), tree=r.tree) for r in requests]
    positions = torch.cat([tokens.positions[tokens.prefix :] for tokens in verified])
    positions = to_device(positions, runner.device)
    common = {"positions": positions, "draft_token_num": case.draft_tokens}
    batch.forward_mode, batch.input_ids = ForwardMode.TARGET_VERIFY, 0 * positions
    if not ALGORITHMS[case.algorithm].drafts_blocks:
        mask = to_device(torch.cat(list(map(_full_mask, verified))), runner.device)
        batch.spec_info = _NGRAM_INPUT(draft_token=batch.input_ids, custom_mask=mask, **common)
        return
    widths = [tokens.new for tokens in verified]
    batch.spec_info = _BLOCK_INPUT(
        draft_token=batch.input_ids,
        ragged_verify_layout=_packed(widths, runner.device) if case.compact else None,
        **common,
    )
    # These workers count the block in the host's lengths, and not in the device's.
    batch.seq_lens_cpu = batch.seq_lens_cpu + torch.tensor(widths)
    batch.seq_lens_sum += sum(widths)


def captured_input(case: Case, runner: Runner, buffers: Any, tokens: int) -> Any:
    """The `spec_info` with which SGLang's graph runner captures the pass."""
    own = Stub(model_runner=runner, buffers=buffers, captured_req_width=case.draft_tokens)
    setting(_CAPTURED_LAYOUT, lambda tokens: None, on=own)  # Only histories have compact graphs.
    return _CAPTURED_INPUT(own, tokens)


def _full_mask(tokens: Tokens) -> Tensor:
    chain = torch.ones(tokens.new, tokens.new, dtype=torch.bool).tril()
    prefix = torch.ones(tokens.new, tokens.prefix, dtype=torch.bool)
    return torch.cat([prefix, chain if tokens.ancestry is None else tokens.ancestry], 1).flatten()


def _packed(widths: list[int], device: str) -> Any:
    return _RAGGED_LAYOUT(verify_lens_cpu=widths, device=device, grid=[sum(widths)])
