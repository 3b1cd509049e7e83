"""The switches: options of a server or a model under which each output must stay the same."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field

from specdiff.cases.case import Case
from specdiff.reference.modes import Mode


@dataclass(frozen=True)
class Switch:
    name: str
    help: str
    needs: str = "a history"  # what `fits` asks for, in words
    # It is also asked before the requests are drawn.
    fits: Callable[[Case], object] = lambda case: case.is_history
    _: KW_ONLY
    flags: Mapping[str, object] = field(default_factory=dict)  # the server's
    variables: Mapping[str, str] = field(default_factory=dict)  # SGLang's, in the environment
    only_in_histories: bool = True
    backends: tuple[str, ...] = ()  # the only ones on which it is played, if any are named
    percent: int = 8  # of the cases that it fits


def largest_graph(case: Case) -> int:
    return (case.max_running or len(case.requests)) - case.small_graphs


def _graphs(*algorithms: str) -> Callable[[Case], bool]:
    """Tells a history with graphs, of one of these algorithms if any are named."""
    return lambda case: (
        case.is_history
        and case.execution == "graph"
        and (case.algorithm in algorithms or not algorithms)
    )


def _decodes_by_delta_rule(case: Case) -> bool:
    return case.mode == Mode.DECODE and case.state in ("gdn", "kda")


_BLOCKS = ("dflash", "dspark")
_VERIFYING = (Mode.TARGET_VERIFY, Mode.LOOP)
# Parts of mega_runtime that would outlast their case.
_KEPT_FOR_THE_PROCESS = (
    "SGLANG_OPT_FREEZE_ENV_READS",
    "SGLANG_OPT_SMALL_FIELD_COPY_VECTORIZED",
    "SGLANG_OPT_SPEC_COMPACT_VERIFY_SAMPLING",
    "SGLANG_OPT_SPEC_PACKED_VERIFY_BCAST",
    "SGLANG_OPT_SPEC_POST_VERIFY_ONE_LAUNCH_LOAD",
    "SGLANG_OPT_SPEC_VERIFY_REUSE_STAGED_INPUTS",
)
_ALL = (
    Switch(
        "mrope",
        "the target takes M-RoPE's positions, as Qwen3-VL and Qwen3.5 do; so does `eagle3`'s draft",
        percent=15,
    ),
    Switch(
        "deterministic",
        "`--enable-deterministic-inference`",
        "a history without mixed_chunk or uno",
        lambda case: case.is_history and not case.mixed_chunk and case.algorithm != "uno",
        flags={"enable_deterministic_inference": True},
        backends=("fa3", "fa4", "triton"),
    ),
    Switch("float32_head", "the head's weights are float32", flags={"enable_fp32_lm_head": True}),
    Switch(
        "no_radix_cache",
        "`--disable-radix-cache`",
        "a history without state",
        lambda case: case.is_history and not case.recurrent,
        flags={"disable_radix_cache": True},
        percent=3,
    ),
    Switch(
        "shared_head",
        "the ranks gather their rows for one head, as they do without `--enable-dp-lm-head`",
        "dp_attention, with no block draft or token_map",
        lambda case: case.dp_attention and case.algorithm not in _BLOCKS and not case.token_map,
        flags={"enable_dp_lm_head": False},
        percent=50,
    ),
    Switch(
        "experts",
        "`--ep-size 2` with DeepEP: like a router, the models drop the rows that count as padding",
        "dp_attention, but not dspark",
        lambda case: case.dp_attention and case.algorithm != "dspark",
        flags={"ep_size": 2, "moe_a2a_backend": "deepep"},
        percent=35,
    ),
    Switch(
        "every_graph",
        "each batch size has a graph, and not only 1 and the largest",
        "a history with graphs, in which a batch may have three requests",
        lambda case: _graphs()(case) and (largest_graph(case) > 2 or not case.requests),
        percent=15,
    ),
    Switch(
        "no_graph_padding",
        "`--disable-cuda-graph-padding`",
        "a history with graphs, and no compact",
        lambda case: _graphs()(case) and not case.compact,
        flags={"disable_cuda_graph_padding": True},
    ),
    Switch(
        "full_prefill_graph",
        "`--cuda-graph-backend-prefill full`",
        "prefill_graph",
        lambda case: case.prefill_graph,
        flags={"cuda_graph_backend_prefill": "full"},
        backends=("fa3", "fa4"),
        percent=20,
    ),
    Switch(
        "eager_draft_extend",
        "`SGLANG_DISABLE_DRAFT_EXTEND_CUDA_GRAPH`",
        "eagle, eagle3 or standalone, in a history with graphs",
        _graphs("eagle", "eagle3", "standalone"),
        variables={"SGLANG_DISABLE_DRAFT_EXTEND_CUDA_GRAPH": "1"},
        percent=5,
    ),
    Switch(
        "graph_per_step",
        "`SGLANG_ENABLE_SINGLE_CG_DRAFT=0`",
        "multi_layer, in a history with graphs",
        _graphs("multi_layer"),
        variables={"SGLANG_ENABLE_SINGLE_CG_DRAFT": "0"},
        percent=30,
    ),
    Switch(
        "eager_proposal",
        "a block draft's tokens are chosen outside its graph",
        "dflash or dspark, in a history with graphs",
        _graphs(*_BLOCKS),
        variables={"SGLANG_DFLASH_EAGER_DRAFT_SAMPLER": "1", "SGLANG_DSPARK_FOLDED_PROPOSAL": "0"},
        percent=15,
    ),
    Switch(
        "sliding_draft",
        "the draft's layer has a window of its own, so that DFLASH keeps its keys in a ring",
        "dflash or dspark, in a history with causal_block and no draft_window",
        lambda case: case.is_history and case.causal_block and not case.draft_window,
        percent=50,
    ),
    Switch(
        "long_prompts",
        "the corpus gets a prompt's last few tokens, as it gets only 1,024 of a real one",
        "a history of ngram",
        lambda case: case.is_history and case.algorithm == "ngram",
        percent=20,
    ),
    Switch(
        "online_estimator",
        "the draft has no confidence head, so that SGLang estimates its acceptance",
        "a ragged history of dspark",
        lambda case: case.is_history and case.algorithm == "dspark" and case.ragged,
        variables={"SGLANG_DSPARK_USE_ONLINE_ESTIMATOR": "1"},
        percent=35,
    ),
    Switch(
        "second_rank",
        "this rank's rows follow the other's",
        "dp_attention",
        lambda case: case.dp_attention,
        percent=50,
    ),
    Switch(
        "prompt_logprobs",
        "the requests that ask for logprobs ask for their prompts' too",
        "a history with logprobs",
        lambda case: case.is_history and ("logprobs" in case.asks or not case.requests),
        percent=50,
    ),
    Switch(
        "async_asserts",
        "`SGLANG_ENABLE_ASYNC_ASSERT`: SGLang's own checks for NaN and for indices out of range",
        variables={"SGLANG_ENABLE_ASYNC_ASSERT": "1"},
        percent=15,
    ),
    Switch(
        "kv_canary",
        "`--kv-canary raise`: SGLang's own check of what each slot holds",
        "a history with no state or mla, whose pools `attach_canary_buffers` refuses",
        lambda case: case.is_history and not (case.recurrent or case.mla),
        flags={"kv_canary": "raise"},
    ),
    Switch(
        "mega_runtime",
        "`SGLANG_ENABLE_NV_MEGA_RUNTIME_OPTIMIZATION`: graphs after the verify, and fewer copies",
        variables={
            "SGLANG_ENABLE_NV_MEGA_RUNTIME_OPTIMIZATION": "1",
            **dict.fromkeys(_KEPT_FOR_THE_PROCESS, "0"),
        },
    ),
    Switch(
        "fused_draft_sample",
        "`SGLANG_OPT_USE_FUSED_DRAFT_SAMPLE`",
        "a history with rejection",
        lambda case: case.is_history and case.rejection,
        variables={"SGLANG_OPT_USE_FUSED_DRAFT_SAMPLE": "1"},
        percent=30,
    ),
    Switch(
        "checked_slots",
        "`SGLANG_VALIDATE_MAMBA_REPLAY_STATE_INDICES`: SGLang's own check of a replay's slots",
        "a single pass with state, in a graph",
        lambda case: case.recurrent and case.execution == "graph" and not case.is_history,
        only_in_histories=False,
        percent=40,
    ),
    Switch(
        "replay_ssm",
        "`--enable-linear-replayssm-spec`: a verify keeps its inputs, not a state for each node",
        "a history of gdn or kda, with topk 1 and no ragged",
        lambda case: (
            case.is_history and case.state in ("gdn", "kda") and case.topk == 1 and not case.ragged
        ),
        flags={"enable_linear_replayssm_spec": True},
        percent=35,
    ),
    Switch(
        "unpacked_decode",
        "Triton's other kernel, which takes Q, K, V and offsets as FlashInfer's and CuTe's do",
        "a decode of gdn or kda, with no decode_ring",
        lambda case: _decodes_by_delta_rule(case) and "decode_ring" not in case.switches,
        only_in_histories=False,
        percent=35,
    ),
    Switch(
        "decode_ring",
        "`--enable-linear-replayssm`: a decode keeps its update in a ring beside the state",
        "a decode of gdn or kda, with no unpacked_decode",
        lambda case: _decodes_by_delta_rule(case) and "unpacked_decode" not in case.switches,
        flags={"enable_linear_replayssm": True},
        only_in_histories=False,
        percent=50,
    ),
    Switch(
        "stable_rows",
        "`SGLANG_ENABLE_PP_SPEC`: each request has rows of its own for its nodes' states",
        "a target_verify with state",
        lambda case: case.mode == Mode.TARGET_VERIFY and case.recurrent,
        variables={"SGLANG_ENABLE_PP_SPEC": "1"},
        only_in_histories=False,
        percent=25,
    ),
    Switch(
        "fused_kda_verify",
        "`SGLANG_OPT_FUSED_KDA_VERIFY`, with `SGLANG_MAMBA_CONV_DTYPE` set to the model's type",
        "a target_verify or a history of kda, with a whole chain of two steps or more",
        # By design `_forward_target_verify` fuses no compact verify, and
        # `_can_run_fused_chain_verify` no tree or shorter chain.
        lambda case: (
            (case.state, case.compact) == ("kda", False)
            and case.topk == 1 < case.steps
            and case.mode in _VERIFYING
        ),
        variables={"SGLANG_OPT_FUSED_KDA_VERIFY": "1"},
        only_in_histories=False,
        percent=50,
    ),
    Switch(
        "older_topk",
        "`SGLANG_OPT_USE_TOPK_V2=0`",
        "an index_topk of 2,048",
        lambda case: case.index_topk == 2048,
        variables={"SGLANG_OPT_USE_TOPK_V2": "0"},
        only_in_histories=False,
        percent=60,
    ),
    Switch(
        "unfused_topk",
        "`SGLANG_DSA_FUSE_TOPK=0` with torch's top-k: the backend turns positions into slots",
        "sparse",
        lambda case: case.index_topk,
        flags=dict.fromkeys(("dsa_topk_backend", "speculative_dsa_topk_backend"), "torch"),
        variables={"SGLANG_DSA_FUSE_TOPK": "0"},
        only_in_histories=False,
        percent=15,
    ),
)
SWITCHES = {switch.name: switch for switch in _ALL}


def flags_of(case: Case) -> dict[str, object]:
    return {flag: value for name in case.switches for flag, value in SWITCHES[name].flags.items()}


def variables_of(case: Case) -> dict[str, str]:
    own = {key: value for name in case.switches for key, value in SWITCHES[name].variables.items()}
    if "fused_kda_verify" in case.switches:  # SGLang fuses only if the pool has the model's type.
        own["SGLANG_MAMBA_CONV_DTYPE"] = case.dtype
    return own


def draft_layer_window(case: Case) -> int:
    return 3 + case.seed % 5 if "sliding_draft" in case.switches else 0
