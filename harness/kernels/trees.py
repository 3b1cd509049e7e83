"""What the compiled kernels that build and verify a tree refuse.

The source is SGLang's `tree.cuh` and `sampling.cuh`. Its Triton versions take any dtype and width.
"""

import torch
from torch import Tensor

from specdiff.harness.kernels.launch import refuse_unless

_FOR_EACH_NODE = ("retrive_index", "retrive_next_token", "retrive_next_sibling", "target_predict")


def _require(dtype: torch.dtype, shape: tuple[int, ...], **tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        found = f"{tensor.dtype} {list(tensor.shape)}"
        fits = tensor.dtype == dtype and tensor.shape == shape
        refuse_unless(fits, f"the tree kernel's {name} is {found}, not {dtype} {list(shape)}")
        refuse_unless(tensor.is_contiguous(), f"the tree kernel's {name} is not contiguous")


def check_build(
    parent_list: Tensor,
    selected_index: Tensor,
    verified_seq_len: Tensor,
    tree_mask: Tensor,
    positions: Tensor,
    retrive_index: Tensor,
    retrive_next_token: Tensor,
    retrive_next_sibling: Tensor,
    topk: int,
    depth: int,
    draft_token_num: int,
    *_others: object,
) -> None:
    requests = len(parent_list)
    width = topk * (depth - 1) + 1 if depth > 1 else parent_list.shape[-1]
    _require(torch.int64, (requests, width), parent_list=parent_list)
    _require(torch.int64, (requests, draft_token_num - 1), selected_index=selected_index)
    _require(torch.int64, (requests,), verified_seq_len=verified_seq_len)
    _require(torch.int64, (requests * draft_token_num,), positions=positions)
    _require(
        torch.int64,
        (requests, draft_token_num),
        retrive_index=retrive_index,
        retrive_next_token=retrive_next_token,
        retrive_next_sibling=retrive_next_sibling,
    )


def check_verify(
    *,
    predicts: Tensor,
    accept_index: Tensor,
    accept_token_num: Tensor,
    candidates: Tensor,
    **others: object,
) -> None:
    requests, draft_tokens = len(candidates), candidates.shape[-1]
    nodes = {n: v for n, v in others.items() if n in _FOR_EACH_NODE and isinstance(v, Tensor)}
    _require(torch.int64, (requests, draft_tokens), candidates=candidates, **nodes)
    _require(torch.int32, (requests, accept_index.shape[-1]), accept_index=accept_index)
    _require(torch.int32, (requests,), accept_token_num=accept_token_num)
    _require(torch.int32, (requests * draft_tokens,), predicts=predicts)
