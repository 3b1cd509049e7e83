"""What a deployment has that no case can describe. Each such thing keeps a run from passing."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from specdiff.cases.features import SWITCHES, WORDS
from specdiff.cases.features.hicache import DIRECT_COPIES
from specdiff.cases.serving.parts import (
    LONGEST_CONTEXT,
    algorithm_of,
    has_hicache,
    ranks_of,
    switches_of,
)
from specdiff.cases.serving.records import Launch, Model, Served

# A flag counts as not tested unless one of two lists has it, so a new one is never passed over.
# These reach neither attention, its caches nor speculation.
_HARMLESS = re.compile(
    # The network and the API
    r"host|(\w+_)?port|\w*api_key|ssl_\w+|enable_ssl_refresh|grpc_\w+|\w*http2\w*|fastapi_root_path"
    r"|enable_http_worker_reuseport|served_model_name|weight_version|file_storage_path|config"
    r"|\w*timeout(_secs)?|dist_init_addr|nnodes|node_rank|load_balance_method|disaggregation_ib_device|sidecar\w*"
    r"|enable_response_store|return_(in|out)put_ids|stream_\w+|incremental_streaming_output"
    # Text
    r"|\w*tokenizer\w*|(reasoning|tool_call)_parser|\w*(chat|completion)_template\w*|tool_server|sampling_defaults"
    r"|preferred_sampling_params|allow_auto_truncate"
    # Logs and metrics
    r"|log_\w+|\w+_log_(interval|exclude_prefixes)|\w*metric\w*|bucket_\w+|\w+_buckets|otlp_\w+|enable_trace|trace_modules"
    r"|\w+_logging|show_time_cost|crash_dump_folder|enable_cache_report|kv_events_config|gc_\w+"
    # Weights, and the kernels that multiply them
    r"|model_path|revision|trust_remote_code|download_dir|\w*load_format|model_loader_extra_config"
    r"|weight_loader_\w+|quantization|modelopt_\w+|\w+_gemm_\w*backend|moe_runner_backend"
    r"|(disable|enforce)_shared_experts_fusion|disable_flashinfer_autotune"
    # Images, which have an encoder of their own
    r"|mm_\w+|limit_mm_data_per_request|\w*media_\w+|image_processor_backend"
    # The machine, and how much fits on it
    r"|device|base_gpu_id|gpu_id_step|numa_node|random_seed|sleep_on_idle|skip_server_warmup|warmups"
    r"|enable_p2p_check|pre_warm_nccl|mem_fraction_static|max_(running|queued)_requests"
    r"|max_(total|prefill)_tokens|prefill_max_requests|schedule_(policy|conservativeness)"
    r"|(swa_full_tokens|mamba_full_memory)_ratio|max_mamba_cache_size|radix_eviction\w+"
    r"|cuda_graph_(max_)?bs\w*|hicache_(ratio|size)"
)
# The cases have what these resolve to, or another check names it.
_PLAYED = re.compile(
    r"speculative_(algorithm|num_(steps|draft_tokens)|eagle_topk|attention_mode|token_map|adaptive"
    r"|draft_(model_(path|revision)|attention_backend|kv_cache_dtype|window_size)"
    r"|d(flash|spark)_block_size|use_rejection_sampling"
    r"|ngram_(max_bfs_breadth|match_type|max_trie_depth|capacity))|enable_multi_layer_eagle"
    r"|((prefill|decode)_)?attention_backend|(kv_cache_)?dtype|(page|chunked_prefill)_size"
    r"|context_length|json_model_override_args|enable_(mixed_chunk|dp_attention)|(attn_)?dp_size"
    r"|disable_(hybrid_swa_memory|radix_cache|overlap_schedule|(prefill_|decode_)?cuda_graph)"
    r"|cuda_graph_(backend_\w+|config)|enable_return_hidden_states|return_hidden_states_mode"
    r"|mamba_(radix_cache_strategy|track_interval|backend)|linear_attn_\w*backend"
    r"|dsa_(prefill|decode)_backend|uno_lora_path|hicache_(io_backend|mem_layout)"
)
# Each is played if this holds of the ranks that its histories have, and of the server's flags.
_OF_RANKS: dict[str, Callable[[Mapping[str, int], Mapping[str, Any]], object]] = {
    "tp_size": lambda ranks, flags: True,
    "pp_size": lambda ranks, flags: ranks["pp"] > 1 or ranks["prefill_pp"],
    "disaggregation_mode": lambda ranks, flags: ranks["disaggregated"],
    "disaggregation_transfer_backend": lambda ranks, flags: (
        flags["disaggregation_transfer_backend"] == "mooncake"
    ),
}
_REACHES_KERNELS = ("enable_deterministic_inference", "enable_linear_replayssm_spec")
_MODELLED_VARIABLES = (
    "SGLANG_RAGGED_VERIFY_MODE",
    "SGLANG_ENABLE_OVERLAP_PLAN_STREAM",
    "SGLANG_ENABLE_PP_SPEC",
)
# The kernels that specdiff drives: for a sparse model by its cache's type, and for a recurrent one.
_SPARSE = {"auto": ("flashmla_sparse", "fa3"), "fp8_e4m3": ("flashmla_kv", "flashmla_kv")}
_RECURRENT = (
    *(f"linear_attn_{phase}backend" for phase in ("", "prefill_", "decode_", "verify_")),
    "mamba_backend",
)


def is_harmless(flag: str) -> bool:
    """No flag of speculation's is, whatever else its name has, but for how the draft is loaded."""
    of_speculation = flag.startswith("spec") and flag != "speculative_draft_load_format"
    return bool(_HARMLESS.fullmatch(flag)) and not of_speculation


def unmodelled(served: Served, launch: Launch) -> list[str]:
    return list(dict.fromkeys(_unmodelled(served, launch)))


def _unmodelled(served: Served, launch: Launch) -> Iterator[str]:
    flags = served.flags
    yield from served.unknown
    if served.worker and not algorithm_of(served):
        yield f"speculation by {served.worker}, which specdiff has no reference for"
    yield from of_model(served.target, "the target")
    yield from of_model(served.draft, "the draft") if served.draft else ()
    if served.context_len > LONGEST_CONTEXT:
        yield f"contexts beyond {LONGEST_CONTEXT:,} tokens"
    if served.decode_graphs not in ("full", "disabled"):
        yield f"{served.decode_graphs} decode graphs"
    switches = switches_of(served)
    played = ("breakable", "disabled", *(["full"] if "full_prefill_graph" in switches else []))
    if served.worker and served.prefill_graphs not in played:
        yield f"{served.prefill_graphs} prefill graphs"
    if served.target.index_topk:
        kernels = flags["dsa_prefill_backend"], flags["dsa_decode_backend"]
        if kernels != _SPARSE.get(served.target.kv_dtype):
            yield "the sparse kernels {} for prefill and {} for decode".format(*kernels)
        if served.target.kv_dtype != "auto" and not served.worker:
            yield "a sparse model's FP8 cache without speculation"
    for name in _RECURRENT if served.target.state != "none" else ():
        if flags.get(name) not in (None, "triton"):
            yield f"{_flag(name)} {flags[name]}: specdiff runs only Triton's recurrent kernels"
    if served.worker and ranks_of(served)["prefill_pp"] and flags["attn_dp_size"] > 1:
        yield "DP attention on a pipelined prefill server"
    switched = {flag for name in switches for flag in SWITCHES[name].flags}
    for name in served.given:
        if name in _OF_RANKS and served.worker and _OF_RANKS[name](ranks_of(served), flags):
            continue
        if name == "tp_size":
            yield f"--tp-size {flags[name]}: without speculation, cases have one rank's heads"
        elif name == "enable_hierarchical_cache" and served.worker and has_hicache(served):
            copies = flags["hicache_io_backend"], flags["hicache_mem_layout"]
            if copies != tuple(DIRECT_COPIES.values()) and "kernel_copies" not in switches:
                yield "the hierarchical cache's {} copies to a {} layout".format(*copies)
        elif not (is_harmless(name) or _PLAYED.fullmatch(name)):
            if name not in switched:
                yield f"{_flag(name)}, which no case has"
            elif name in _REACHES_KERNELS:
                yield f"{_flag(name)} on the model's own heads: only histories have it"
    for name in served.variables:
        if name not in _MODELLED_VARIABLES:
            yield f"{name}, which no case has"
    for name in launch.unread:
        yield f"any of SGLang's variables that {name} sets"


def of_model(model: Model, role: str) -> Iterator[str]:
    yield from (f"{role} has {oddity}" for oddity in model.oddities)
    if model.kv_dtype not in WORDS["kv_dtype"]:
        yield f"{role}'s KV cache in {model.kv_dtype}"


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
