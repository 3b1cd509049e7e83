"""What a toy model does in place of an MLP, where the ranks of DP attention share one."""

from typing import Any

import torch
from sglang.srt import runtime_context
from sglang.srt.layers import dp_attention
from torch import Tensor

from specdiff.cases.case import Case
from specdiff.harness.sglang_adapter.current import current


class SharedMLP:
    """It changes no row, unless SGLang has miscounted the rank's tokens."""

    def __init__(self, case: Case, *, draft: bool) -> None:
        # Of the drafts, only a model's own MTP layers have its MLP.
        shares = case.dp_attention and (not draft or case.algorithm in ("eagle", "multi_layer"))
        self._routes = shares and "experts" in case.switches
        self._gathers = shares and dp_attention.require_mlp_tp_gather()

    def __call__(self, rows: Tensor, batch: Any) -> Tensor:
        if self._gathers:
            everyones = dp_attention.get_global_dp_buffer(runtime_context.get_parallel().tp_group)
            dp_attention.dp_gather_replicate(everyones, rows, batch)
            dp_attention.dp_scatter(rows := torch.empty_like(rows), everyones, batch)
        if self._routes and (count := batch.moe_num_token_non_padded()) is not None:
            current.saw("experts")
            # Each rank routes a share of the rows, and sends those past its count to no expert.
            group = runtime_context.get_parallel().attn_tp_group
            own = rows.tensor_split(group.world_size)[group.rank_in_group]
            kept = own * (torch.arange(len(own), device=own.device) < count)[:, None]
            return group.all_gather(kept, dim=0)  # type: ignore[no-any-return]
        return rows
