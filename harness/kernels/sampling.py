"""Stand-ins for the compiled kernels of a draft or a verify that samples."""

import torch
from torch import Tensor

from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.faults import HarnessFault
from specdiff.harness.kernels.launch import refuse_unless, written_to
from specdiff.harness.kernels.trees import check_verify


def top_p_renorm_prob(probs: Tensor, top_p: Tensor) -> Tensor:
    """Keeps the fewest likeliest tokens whose mass reaches `top_p`."""
    ranked, order = probs.float().sort(-1, descending=True)
    kept = ranked * (ranked.cumsum(-1) - ranked < top_p.view(-1, 1))
    return torch.zeros_like(kept).scatter(-1, order, kept / kept.sum(-1, keepdim=True))


def top_k_renorm_prob(probs: Tensor, top_k: Tensor) -> Tensor:
    ranked, order = probs.float().sort(-1, descending=True)
    kept = ranked * (torch.arange(probs.shape[-1]) < top_k.view(-1, 1))
    return torch.zeros_like(kept).scatter(-1, order, kept / kept.sum(-1, keepdim=True))


@as_kernel
def softmax_sample(
    logits: Tensor, temperatures: Tensor | None, *, top_ks: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """A draft's distribution, and one token's chance and id: a greedy row's best, or a draw."""
    refuse_unless(top_ks.numel() == len(logits), "top_ks must have one value for each row")
    scaled = logits if temperatures is None else logits / temperatures.view(-1, 1)
    probs = written_to(out, scaled.float().softmax(-1))
    drawn = (probs / torch.empty_like(probs).exponential_()).argmax(-1, keepdim=True)
    tokens = drawn.where(top_ks.view(-1, 1) > 1, logits.argmax(-1, keepdim=True))
    return probs, probs.gather(1, tokens), tokens


@as_kernel
def tree_speculative_sampling_target_only(
    *,
    predicts: Tensor,
    accept_index: Tensor,
    accept_token_num: Tensor,
    candidates: Tensor,
    retrive_index: Tensor,
    retrive_next_token: Tensor,
    retrive_next_sibling: Tensor,
    target_probs: Tensor,
    **_coins_and_thresholds: object,
) -> None:
    """Models only rows that leave the sampler no choice, where no coin matters."""
    check_verify(
        predicts=predicts,
        accept_index=accept_index,
        accept_token_num=accept_token_num,
        candidates=candidates,
        retrive_index=retrive_index,
        retrive_next_token=retrive_next_token,
        retrive_next_sibling=retrive_next_sibling,
    )
    best = target_probs.max(-1)
    for request, rows in enumerate(retrive_index.tolist()):
        node, path = 0, [rows[0]]
        while True:
            if best.values[request, node] != 1:
                raise HarnessFault("the tree sampler has a choice, which no stand-in models")
            predicts[rows[node]] = token = int(best.indices[request, node])
            child = int(retrive_next_token[request, node])
            while child != -1 and candidates[request, child] != token:
                child = int(retrive_next_sibling[request, child])
            if child == -1 or len(path) == accept_index.shape[1]:
                break
            node = child
            path.append(rows[node])
        accept_index[request, : len(path)] = torch.tensor(path)
        accept_token_num[request] = len(path) - 1
