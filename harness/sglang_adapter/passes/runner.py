"""The model runner that backends are built on: real pools and layers, with no weights."""

from dataclasses import dataclass
from typing import Any

import torch
from sglang.srt.configs.model_config import AttentionArch
from sglang.srt.layers.radix_attention import AttentionType, RadixAttention
from sglang.srt.mem_cache.memory_pool import MHATokenToKVPool, MLATokenToKVPool, ReqToTokenPool
from sglang.srt.mem_cache.swa_memory_pool import SWAKVPool
from sglang.srt.speculative.spec_info import SpeculativeAlgorithm
from transformers import PretrainedConfig

from specdiff.cases.case import Case
from specdiff.harness.faults import Fake
from specdiff.harness.names import Name, call, parameters
from specdiff.harness.placement import RESERVED_PAGES, Placement, slots_of
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.indexer import sparse_config
from specdiff.harness.sglang_adapter.passes.selection import INDEXERS
from specdiff.harness.sglang_adapter.passes.states import config_of
from specdiff.harness.transfers import to_device
from specdiff.harness.workload import EXPANDED_DIM, Layer, Workload
from specdiff.reference.modes import Mode
from specdiff.reference.toy_index import INDEX_DIM

VOCAB_SIZE = 16
_FLAGS_VIEW = Name("sglang.srt.arg_groups.model_override_base:resolving_view")
_SPARSE_POOL = Name("sglang.srt.mem_cache.memory_pool:DSATokenToKVPool")


class ModelConfig(Fake):
    is_encoder_decoder = is_multimodal = model_is_mrope = is_draft_model = False
    is_matryoshka = requires_mm_token_modalities = False
    linear_attn_registry_result = None
    vocab_size = VOCAB_SIZE

    def __init__(self, workload: Workload) -> None:
        case = workload.case
        self.hf_config = self.hf_text_config = PretrainedConfig(
            architectures=["SpecdiffForCausalLM"],
            num_attention_heads=case.q_heads,
            attn_logit_softcapping=float(case.softcap) or None,
        )
        if workload.states:
            self.hf_config = self.hf_text_config = config_of(workload.states.shape)
        if case.index_topk:
            self.hf_config.update(sparse_config(case))
        self.attention_arch = AttentionArch.MLA if case.mla else AttentionArch.MHA
        self.dtype = workload.dtype
        self.context_len = case.context_len
        self.num_attention_heads, self._kv_heads = case.q_heads, case.kv_heads
        self.head_dim = case.head_dim
        self.v_head_dim = self.swa_v_head_dim = case.value_dim
        self.hidden_size = case.q_heads * case.head_dim
        self.is_local_attention_model = bool(case.chunk)
        if case.mla:
            self.kv_lora_rank = case.value_dim
            self.qk_rope_head_dim = case.head_dim - case.value_dim
            self.qk_nope_head_dim = self.v_head_dim = self.swa_v_head_dim = EXPANDED_DIM
            self.scaling = workload.layers[0].scoring.scale

    def get_num_kv_heads(self, *ranks: int) -> int:
        return self._kv_heads

    def get_max_num_attention_heads(self, *ranks: int) -> int:
        return self.num_attention_heads


@dataclass(frozen=True)
class Allocator(Fake):
    page_size: int
    pool: Any
    hands_out_virtual_ids = False

    def get_kvcache(self) -> Any:
        return self.pool

    def translate_loc_from_full_to_swa(self, slots: Any) -> Any:
        return self.pool.translate_loc_from_full_to_swa(slots)

    def state_id_spaces(self) -> dict[str, Any]:
        return {}

    request_id_spaces = state_id_spaces


class Disabled(Fake):
    enabled = False


class Runner(Fake):
    gpu_id = 0
    ngram_embedding_manager = Disabled()
    decode_cuda_graph_runner = graph_runner = draft_attention_backend = hisparse_coordinator = None
    hybrid_gdn_config = kimi_linear_config = linear_attn_model_spec = None
    mambaish_config = prefill_cuda_graph_runner = watermark_state = lora_manager = None
    tp_size = attn_cp_size = dcp_size = attn_dcp_size = 1
    attn_dcp_rank = 0
    use_ngram_embedding = model_is_mrope = False
    init_new_workspace = False
    plan_stream_for_flashinfer = Disabled()  # Only made, never used, by the backend's factory.
    attn_backend: Any

    def __init__(
        self, workload: Workload, server_args: Any, placement: Placement, columns: int
    ) -> None:
        case = workload.case
        self.server_args = server_args
        flags = view(server_args) if (view := _FLAGS_VIEW.find()) else server_args
        self.ps = self  # Newer releases look there for the parallel sizes.
        self.device = workload.device.type
        self.dtype, self.kv_cache_dtype = workload.dtype, workload.kv_dtype
        self.kv_cache_dtype_str = case.kv_dtype
        self.page_size = case.page_size
        self.model_config = ModelConfig(workload)
        self.max_running_requests = case.max_batch_size
        self.use_mla_backend = case.mla
        self.is_draft_worker = case.mode.record.on_draft or case.drafts_a_block
        self.spec_algorithm = SpeculativeAlgorithm.from_string(flags.speculative_algorithm)
        # resolve_sliding_window_size falls back on the chunk size.
        self.sliding_window_size = case.window or case.chunk or None
        self.attention_chunk_size = case.chunk or None
        self.is_hybrid_swa = case.swa_pool
        self.model = torch.nn.ModuleList(
            _attention_layer(workload, layer, index) for index, layer in enumerate(workload.layers)
        )
        self.req_to_token_pool = ReqToTokenPool(case.max_batch_size, columns, self.device, False)
        windowed = [case.swa_pool and layer.reach.local for layer in workload.layers]
        pool = targets_pool = _kv_pool(workload, placement, windowed)
        if case.swa_target:  # A draft shares the target's allocator, and so can reach its pool.
            targets_pool = _kv_pool(workload, placement, [*[True] * len(windowed), False])
        self.use_pool(pool, targets_pool)
        self.prefill_attention_backend_str = flags.attention_backend
        self.decode_attention_backend_str = flags.decode_attention_backend
        diffusion = case.mode == Mode.DLLM_EXTEND
        self._tokens_per_request = case.requests[0].extend if diffusion else case.draft_tokens or 1

    def use_pool(self, pool: Any, targets_pool: Any = None) -> None:
        self.token_to_kv_pool = pool
        self.token_to_kv_pool_allocator = Allocator(self.page_size, targets_pool or pool)
        if runner_ids := releases.RUNNER_IDS.find():
            table = self.req_to_token_pool.req_to_token
            self.runner_ids = call(runner_ids, {"req_to_token": table, **vars(self)})
            self.kv_index_translator = self.runner_ids

    def attn_tp_sequence_sharded(self, *_: object) -> bool:
        return False

    def decode_num_tokens_per_req(self, **_: object) -> int:
        return self._tokens_per_request


def _attention_type(case: Case) -> Any:
    if case.bidirectional_decoder:
        return AttentionType.DECODER_BIDIRECTIONAL
    return AttentionType.ENCODER_ONLY if case.bidirectional else AttentionType.DECODER


def _attention_layer(workload: Workload, layer: Layer, index: int) -> Any:
    case, reach = workload.case, layer.reach
    attention = RadixAttention(
        num_heads=case.q_heads,
        head_dim=case.head_dim,
        scaling=layer.scoring.scale,
        num_kv_heads=case.kv_heads,
        layer_id=index,
        logit_cap=float(case.softcap),
        v_head_dim=case.value_dim,
        sliding_window_size=reach.window or -1,
        attn_type=_attention_type(case),
        use_irope=bool(reach.chunk),
    )
    attention.xai_temperature_len = case.temperature_len or -1
    if workload.k_scale != 1:  # As a model with KV scales leaves them.
        attention.k_scale_float, attention.v_scale_float = workload.k_scale, workload.v_scale
        attention.k_scale = torch.full((), workload.k_scale, device=workload.device)
        attention.v_scale = torch.full((), workload.v_scale, device=workload.device)
    return attention


def _kv_pool(workload: Workload, placement: Placement, windowed: list[bool]) -> Any:
    """`windowed` says which layers live in an SWA pool."""
    case, layers = workload.case, workload.layers
    size = (placement.pages - 1) * case.page_size  # The pools add page 0 themselves.
    common: dict[str, object] = {
        "size": size,
        "page_size": case.page_size,
        "dtype": workload.kv_dtype,
        "device": workload.device.type,
        "enable_memory_saver": False,
    }
    if case.mla:
        rope_dim = case.head_dim - case.value_dim
        common |= {"kv_lora_rank": case.value_dim, "qk_rope_head_dim": rope_dim}
        if not case.index_topk:
            return MLATokenToKVPool(**common, layer_num=len(layers))
        return _SPARSE_POOL(
            **common,
            layer_num=len(layers),
            index_head_dim=INDEX_DIM,
            kv_cache_dim=case.head_dim,
            skip_topk_layers=[layer >= INDEXERS for layer in range(len(layers))],
        )
    common |= {
        "head_num": case.kv_heads,
        "head_dim": case.head_dim,
        "v_head_dim": case.value_dim,
        "enable_kv_cache_copy": copies_prefix_tails(case),
    }
    if not any(windowed):
        return MHATokenToKVPool(**common, layer_num=len(layers))
    if "enable_kvcache_transpose" in parameters(SWAKVPool):
        common["enable_kvcache_transpose"] = False
    pool = SWAKVPool(
        **common,
        size_swa=size,
        swa_attention_layer_ids=[i for i, swa in enumerate(windowed) if swa],
        full_attention_layer_ids=[i for i, swa in enumerate(windowed) if not swa],
    )
    # The allocator maps page to page, and ends the map with -1 so that slot -1 stays -1.
    pages = torch.cat([torch.arange(RESERVED_PAGES), placement.shuffled_pages()])
    mapping = torch.cat([slots_of(pages, case.page_size), torch.tensor([-1])])
    pool.register_mapping(to_device(mapping, workload.device))
    return pool


def copies_prefix_tails(case: Case) -> bool:
    """Whether each draft branch gets pages of its own, starting with the prefix's last page."""
    return case.grows_branches and case.topk > 1 and case.page_size > 1
