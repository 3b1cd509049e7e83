"""What a deployment has that no case can describe. Each such thing keeps a run from passing."""

import re
from collections.abc import Iterator

from specdiff.cases.features import WORDS
from specdiff.cases.serving.parts import LONGEST_CONTEXT, algorithm_of, switches_of
from specdiff.cases.serving.records import Launch, Model, Served
from specdiff.cases.switches import SWITCHES

# A flag with one of these in its name may change attention, its caches or speculation. So that a
# new one is never passed over, it counts as not tested unless it is listed below.
_MAY_MATTER = re.compile(
    r"spec|attention|attn|kv|mamba|linear|dsa|nsa|dsv4|dllm|swa|sparse|index|radix|page|chunk"
    r"|hierarchical|unified|lmcache|disaggregation_mode|deterministic|two_batch|^pp_size"
    r"|(^|_)d?cp(_|$)|torch_compile$|kernel$|graph_padding|enable_mis|forward_hooks|free_loop"
    r"|mla"
)
# The cases have these, or what they set does not reach attention.
_ACCOUNTED_FOR = re.compile(
    r"speculative_(algorithm|num_\w+|eagle_topk|attention_mode|draft_(model_\w+|load_format"
    r"|attention_backend|kv_cache_dtype|window_size)|d(flash|spark)_block_size|token_map|moe_\w+"
    r"|use_rejection_sampling|adaptive|ngram_(max_bfs_breadth|match_type|max_trie_depth|capacity))"
    r"|((prefill|decode|mm)_)?attention_backend|kv_cache_dtype|page_size|chunked_prefill_size"
    r"|enable_(mixed_chunk|dp_attention\w*)|attn_dp_size|disable_(hybrid_swa_memory|radix_cache)"
    r"|swa_full_tokens_ratio|mamba_(radix_cache_strategy|full_memory_ratio|track_interval|backend)"
    r"|max_mamba_cache_size|linear_attn_\w*backend|dsa_(prefill|decode)_backend|kv_events_config"
    r"|radix_eviction\w+|\w*lora\w*|\w*experts\w*"
)
_REACHES_KERNELS = ("enable_deterministic_inference", "enable_linear_replayssm_spec")
_MODELLED_VARIABLES = ("SGLANG_RAGGED_VERIFY_MODE", "SGLANG_ENABLE_OVERLAP_PLAN_STREAM")
# The kernels that specdiff drives: for a sparse model by its cache's type, and for a recurrent one.
_SPARSE = {"auto": ("flashmla_sparse", "fa3"), "fp8_e4m3": ("flashmla_kv", "flashmla_kv")}
_RECURRENT = (
    *(f"linear_attn_{phase}backend" for phase in ("", "prefill_", "decode_", "verify_")),
    "mamba_backend",
)


def may_matter(name: str) -> bool:
    return bool(_MAY_MATTER.search(name))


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
    played = ("breakable", "disabled", *["full"] * ("full_prefill_graph" in switches))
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
    switched = {flag for name in switches for flag in SWITCHES[name].flags}
    for name in served.given:
        if may_matter(name) and not _ACCOUNTED_FOR.fullmatch(name):
            if name not in switched:
                yield f"{_flag(name)}, which no case has"
            elif name in _REACHES_KERNELS:
                yield f"{_flag(name)} on the model's own heads: only histories have it"
    for name in served.variables:
        if name not in _MODELLED_VARIABLES:
            yield f"{name}, which attention or speculation reads"
    for name in launch.unread:
        yield f"any of SGLang's variables that {name} sets"


def of_model(model: Model, role: str) -> Iterator[str]:
    yield from (f"{role} has {oddity}" for oddity in model.oddities)
    if model.kv_dtype not in WORDS["kv_dtype"]:
        yield f"{role}'s KV cache in {model.kv_dtype}"


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
