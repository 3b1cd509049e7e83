"""SGLang's indexer of sparse attention, with projections that pass given inputs through."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from specdiff.cases.case import Case
from specdiff.harness.faults import Stub
from specdiff.harness.hooks import replace_on, setting
from specdiff.harness.kernels.indexer import FP8
from specdiff.harness.names import Name, call
from specdiff.reference.toy_index import DIGITS, INDEX_DIM, PLACES

# SGLang goes by a sparse model's name, so a toy takes a real one's.
SPARSE_MODEL, SPARSE_DRAFT = "DeepseekV32ForCausalLM", "DeepseekV3ForCausalLMNextN"
_INDEXER = Name("sglang.srt.layers.attention.dsa.dsa_indexer:Indexer")
_QUANTIZE = Name(f"{_INDEXER.place}._quantize_query")
_GATES = Name(f"{_INDEXER.place}._project_head_gates")
HEADS = 32  # the fewest that DeepGEMM takes


def sparse_config(case: Case) -> dict[str, Any]:
    return {
        "architectures": [SPARSE_MODEL],
        "index_topk": case.index_topk,
        "index_head_dim": INDEX_DIM,
        "index_n_heads": HEADS,
        "dsa_draft_attends_to_own_chain": case.own_chain,
        "index_share_for_mtp_iteration": case.index_share,
    }


class Selector:
    """It is no module, whose parameters a loader would fill with noise."""

    def __init__(self, case: Case, layer_id: int, device: torch.device) -> None:
        indexer = self.indexer = call(
            _INDEXER.get(),
            hidden_size=INDEX_DIM,
            index_n_heads=HEADS,
            index_head_dim=INDEX_DIM,
            rope_head_dim=0,
            index_topk=case.index_topk,
            q_lora_rank=1,
            max_position_embeddings=case.context_len,
            rope_theta=0,
            layer_id=layer_id,
            scale_fmt="ue8m0",
            config=Stub(index_apply_hadamard=False),
        )
        unused = HEADS - DIGITS
        gates = torch.tensor([*PLACES, *[0] * unused], dtype=torch.float32, device=device)
        replace_on(indexer.wq_b, forward=lambda q: (pad(q, (0, unused * INDEX_DIM)), None))
        replace_on(indexer.wk, forward=lambda k: (k, None))
        replace_on(indexer.k_norm, forward=lambda k: k)
        setting(_QUANTIZE, lambda q, _: (q.to(FP8), gates.new_ones(len(q), HEADS, 1)), on=indexer)
        setting(_GATES, lambda k: gates.repeat(len(k), 1), on=indexer)
        if _GATES.is_excused:
            indexer.use_dsa_indexer_fusion = False
            replace_on(indexer, _get_logits_head_gate=lambda k, q_scale: gates[:, None] * q_scale)

    def __call__(self, q: Tensor, k: Tensor, batch: Any, *, selects: bool = True) -> Tensor:
        """Stores the keys, and gives each query's selection as the backend wants it."""
        indexer = self.indexer
        chosen: Tensor = indexer.forward_cuda(
            k, q.flatten(1), batch.positions, batch, indexer.layer_id, return_indices=selects
        )
        return chosen
