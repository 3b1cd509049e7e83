"""Stand-ins for trtllm-gen's MLA kernels on Blackwell, and for SGLang's small MLA kernels."""

import math

import torch
from torch import Tensor

from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.device.graphs import as_kernel
from specdiff.harness.kernels.launch import Launch, not_modelled, refuse_unless
from specdiff.harness.kernels.ragged import packed
from specdiff.harness.kernels.taps import emulate

KERNEL = "TRT-LLM MLA"
TABLE_ALIGNMENT = 128  # in tokens
RAGGED_HEAD_SIZES = ((192, 192, 128), (128, 128, 128), (256, 256, 256))
_WITHOUT_EFFECT = (
    *("workspace_buffer", "enable_pdl", "multi_ctas_kv_counter_buffer", "max_seq_len"),
    *("qk_nope_head_dim", "qk_rope_head_dim", "batch_size", "o_sf_scale"),
)


def batch_decode(
    *,
    query: Tensor,
    kv_cache: Tensor,
    kv_lora_rank: int,
    block_tables: Tensor,
    seq_lens: Tensor,
    bmm1_scale: float,
    architecture: Architecture = Architecture.BLACKWELL,
    aligns_tables: bool = True,
    **others: object,
) -> Tensor:
    """Decodes `query`, [rows, queries a row, heads, d], on a cache of [pages, 1, page_size, d].

    `aligns_tables` is false from FlashInfer 0.7 on, where trtllm-gen takes a table of any width.
    """
    not_modelled(KERNEL, _WITHOUT_EFFECT, **others)
    cache, (rows, width) = kv_cache.transpose(1, 2), query.shape[:2]
    page_size = cache.shape[1]
    refuse_unless(page_size in (32, 64), "Supported block_size are 32 and 64", ValueError)
    refuse_unless(len(block_tables) == rows, "Expected one batch size", ValueError)
    aligned = block_tables.shape[1] * page_size % TABLE_ALIGNMENT == 0
    xqa = architecture == Architecture.SM120
    may_be_unaligned = not (aligns_tables or xqa)
    refuse_unless(aligned or may_be_unaligned, "Expected whole blocks of 128 keys", ValueError)
    one_query_of_128 = query.shape[1:3] == (1, 128)
    refuse_unless(one_query_of_128 or not xqa, "XQA MLA takes one query of 128 heads", ValueError)
    launch = Launch(
        *(KERNEL, query.flatten(0, 1), cache, cache[..., :kv_lora_rank], block_tables, seq_lens),
        query_starts=None,
        max_queries=width,
        scale=bmm1_scale,
        out_dtype=torch.bfloat16,
        right=0,
    )
    return emulate(launch)[0].view(rows, width, -1, kv_lora_rank)


def ragged_attention(
    *,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seq_lens: Tensor,
    cum_seq_lens_q: Tensor,
    cum_seq_lens_kv: Tensor,
    max_q_len: int,
    max_kv_len: int,
    bmm1_scale: float,
    bmm2_scale: float,
    is_causal: bool,
    return_lse: bool,
    out: Tensor,
    window_left: int,
    architecture: Architecture = Architecture.BLACKWELL,
    **others: object,
) -> Tensor | tuple[Tensor, Tensor]:
    not_modelled(KERNEL, _WITHOUT_EFFECT, **others, window_left=window_left >= 0)
    refuse_unless(architecture == Architecture.BLACKWELL, "Unsupported architecture")
    sizes = tuple(part.shape[2] for part in (query, key, value))
    refuse_unless(sizes in RAGGED_HEAD_SIZES, "Unsupported head dimensions", AssertionError)
    refuse_unless(out.element_size() > 1, "FP8 output is not supported", ValueError)
    k, v, table, lengths = packed(KERNEL, key, value, cum_seq_lens_kv, max_kv_len)
    launch = Launch(
        *(KERNEL, query, k, v, table, lengths, cum_seq_lens_q, max_q_len),
        scale=bmm1_scale,
        out_dtype=out.dtype,
        right=0 if is_causal else None,
        out_scale=bmm2_scale,
    )
    output, lse = emulate(launch)
    out.copy_(output)
    return (out, lse.T.contiguous() / math.log(2)) if return_lse else out


@as_kernel
def fixup_zero_kv_rows(
    out: Tensor, lse: Tensor, kv_lens: Tensor, query_starts: Tensor, max_queries: int
) -> None:
    empty = (kv_lens == 0).repeat_interleave(query_starts.diff())
    out[empty], lse[empty] = 0, -torch.inf


def concat_mla_k(k: Tensor, k_nope: Tensor, k_rope: Tensor) -> None:
    k.copy_(torch.cat([k_nope, k_rope.expand(-1, k.shape[1], -1)], -1))
