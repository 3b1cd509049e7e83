"""MLA prefill with the latents expanded into heads: whole, in one shot, or chunk by chunk.

SGLang's own dispatch and forward code run, on projections that only select channels. A head's V has
128 channels, so a layer is run once for each quarter of the latent.
"""

from typing import Any

import torch
from sglang.srt.layers.radix_attention import RadixAttention
from sglang.srt.models.deepseek_common.attention_backend_handler import AttentionBackendRegistry
from sglang.srt.models.deepseek_common.attention_forward_methods import DeepseekMHAForwardMixin
from torch import Tensor

from specdiff.cases.case import Case
from specdiff.cases.validity import MLA_HEAD_DIM, MLA_VALUE_DIM
from specdiff.harness.faults import Fake
from specdiff.harness.hooks import setting
from specdiff.harness.names import Name
from specdiff.harness.workload import EXPANDED_DIM, scoring_parts

_STORE = Name(
    "sglang.srt.models.deepseek_common.attention_forward_methods.forward_mha"
    ":DeepseekMHAForwardMixin._set_mla_kv_buffer"
)
_METHODS = {
    "MHA": "forward_normal",
    "MHA_ONE_SHOT": "forward_normal_one_shot",
    "MHA_CHUNKED_KV": "forward_normal_chunked_kv",
}


class ExpandedMLA(DeepseekMHAForwardMixin, Fake):  # type: ignore[misc]
    q_lora_rank = rotary_emb = None
    dcp_size = 1
    use_dsa = flashinfer_mla_disable_ragged = False
    kv_lora_rank, qk_rope_head_dim = MLA_VALUE_DIM, MLA_HEAD_DIM - MLA_VALUE_DIM
    qk_nope_head_dim = v_head_dim = EXPANDED_DIM
    qk_head_dim = qk_nope_head_dim + qk_rope_head_dim

    def __init__(self, case: Case, backend: str, absorbed: Any) -> None:
        self.init_mha_forward()
        self.current_attention_backend, self.kv_cache_dtype = backend, case.kv_dtype
        heads = self.num_local_heads = case.q_heads
        self.attn_mha = RadixAttention(
            *(heads, self.qk_head_dim, absorbed.scaling, heads, absorbed.layer_id),
            v_head_dim=self.v_head_dim,
        )
        self._value_part = 0
        setting(_STORE, self._store_once, on=self)

    def method(self, batch: Any) -> str | None:
        """How SGLang expands this batch, or None if it gives it to absorbed attention."""
        handler = AttentionBackendRegistry.get_handler(self.current_attention_backend)
        return _METHODS.get(handler(self, batch).name)

    def forward(self, method: str, q: Tensor, latents: Tensor, batch: Any) -> Tensor:
        prepare, core = (getattr(self, f"{method}_{stage}") for stage in ("prepare", "core"))
        parts = []
        for part in range(self.kv_lora_rank // EXPANDED_DIM):
            self._value_part = part
            output = core(*prepare(batch.positions, (q, latents), batch, None))
            parts.append(output.unflatten(1, (self.num_local_heads, -1)))
        return torch.cat(parts, -1).flatten(1)

    def _store_once(self, *arguments: Any) -> None:
        if not self._value_part:  # The later quarters have nothing new to store.
            _STORE(self, *arguments)

    def q_proj(self, hidden: tuple[Tensor, Tensor]) -> tuple[Tensor]:
        q = hidden[0].unflatten(1, (self.num_local_heads, -1))
        heads = torch.arange(self.num_local_heads, device=q.device)
        quarters = q[..., : self.kv_lora_rank].unflatten(2, (-1, EXPANDED_DIM))
        scoring = quarters[:, heads, scoring_parts(heads)]
        return (torch.cat([scoring, q[..., self.kv_lora_rank :]], -1),)

    def kv_a_proj_with_mqa(self, hidden: tuple[Tensor, Tensor]) -> tuple[Tensor]:
        return (hidden[1].clone(),)

    def kv_a_layernorm(self, latents: Tensor) -> Tensor:
        return latents.contiguous()

    def kv_b_proj(self, latents: Tensor) -> tuple[Tensor]:
        quarters = latents.unflatten(1, (-1, EXPANDED_DIM))
        keys = quarters[:, scoring_parts(torch.arange(self.num_local_heads, device=latents.device))]
        return (torch.cat([keys, quarters[:, self._value_part, None].expand_as(keys)], -1),)

    def o_proj(self, output: Tensor) -> tuple[Tensor, None]:
        return output, None
