"""Several ranks: tensor parallelism, DP attention and pipelines."""

from functools import partial

from specdiff.cases.features import disaggregation
from specdiff.cases.features.blocks import BLOCKS
from specdiff.cases.features.disaggregation import NO_HIDDEN_STATES, OF_DP, host_fits_a_stage
from specdiff.cases.features.record import Field, minor, setting, switch

# They are drawn last, by `cases/ranks.py`.
LAYOUT = ("attn_tp", "dp_ranks", "pp", "disaggregated", "prefill_tp")
# Asking for one of these asks for a server of several ranks, or for several processes.
OF_RANKS = {
    *("tp", "attn_tp", "pp", "pp_async", "prefill_tp", "prefill_pp", "prefill_dp"),
    *("stages", "routed_prefill", "silent_chunks"),
    *("attn_dp", "dp_ranks", "dp_attention", "dp_coordination", "second_rank", *OF_DP),
}
OF_PEERS = {*OF_RANKS, *(feature.name for feature in disaggregation.FEATURES)}
_IN_LAYOUT = partial(minor, of_batches=True, in_models=True)
SETTINGS = (
    Field(
        "tp",
        "In a history: `--tp-size`, the ranks of one stage. It is `attn_tp` times `attn_dp`",
        of_batches=True,
        least=1,
    ),
    Field(
        "stages",
        "In a history: those of its pipeline, by `pp` or by `prefill_pp`",
        of_batches=True,
        least=1,
    ),
    Field("attn_dp", "In a history: `--attn-dp-size`, 1, 2 or 4", of_batches=True, least=1),
)
FEATURES = (
    _IN_LAYOUT(
        "attn_tp",
        "In a history: the ranks, 1, 2 or 4, among which a request's heads are divided",
        least=1,
        most=4,
        rules={
            "attn_tp is 1, 2 or 4": lambda case: case.attn_tp != 3,
            "SGLang runs uno on one rank": lambda case: case.algorithm != "uno",
        },
        flags={"tp_size": lambda case: case.tp},
    ),
    _IN_LAYOUT(
        "pp",
        "In a history: `--pp-size`, 1, 2 or 3",
        least=1,
        most=3,
        rules={
            "SGLang has pipelines only for eagle": lambda case: case.algorithm == "eagle",
            "SGLang has no pipelines with overlap, adaptive or dp_attention": lambda case: (
                not (case.overlap or case.adaptive or case.dp_attention)
            ),
            NO_HIDDEN_STATES: lambda case: "hidden_states" not in case.asks,
            "a toy's stage has one layer, and so no swa_pool": lambda case: not case.swa_pool,
            "three stages are played without full_layers, on at most two ranks each": lambda case: (
                case.pp < 3 or (not case.full_layers and case.tp <= 2)
            ),
            "pp is played without state or sparse": lambda case: (
                not (case.recurrent or case.index_topk)
            ),
            "with hicache, a stage needs as many layers as the draft": host_fits_a_stage,
            "with disaggregated, only prefill_pp is played": lambda case: not case.disaggregated,
        },
        flags={"pp_size": lambda case: case.pp},
        variables={"SGLANG_ENABLE_PP_SPEC": lambda case: not case.disaggregated},
        needed_by=("pp_async",),
        in_models=False,
    ),
    setting(
        "dp_attention",
        "DP attention, in which each rank has requests of its own",
        *("eagle", "eagle3", "multi_layer", "dflash", "dspark"),
        percent=12,
        rules={
            "SGLang turns adaptive off with dp_attention": lambda case: not case.adaptive,
            "SGLang refuses a ragged dflash with dp_attention": lambda case: (
                not (case.selector and case.ragged)
            ),
        },
        in_models=True,
        needed_by=("attn_dp", "prefill_dp", "routed_prefill"),
        yields_to=("pp",),
        shrinks_with=("dp_ranks",),
        flags={
            "tp_size": lambda case: case.tp,
            "attn_dp_size": lambda case: case.attn_dp,
            "enable_dp_lm_head": True,
        },
    ),
    switch(
        "shared_head",
        "the ranks gather their rows for one head, as they do without `--enable-dp-lm-head`",
        "dp_attention, with no block draft or token_map",
        lambda case: case.dp_attention and case.algorithm not in BLOCKS and not case.token_map,
        flags={"enable_dp_lm_head": False},
        in_models=True,
        percent=50,
    ),
    switch(
        "experts",
        "`--ep-size` with DeepEP: like a router, the models drop the rows that count as padding",
        "dp_attention, but not dspark",
        lambda case: case.dp_attention and case.algorithm != "dspark",
        flags={"ep_size": lambda case: case.tp, "moe_a2a_backend": "deepep"},
        percent=35,
    ),
    switch(
        "dp_coordination",
        "`SGLANG_ENABLE_DP_SPEC_PREFILL_COORDINATION`: a rank speculates while another prefills",
        "dp_attention, with eagle, eagle3 or dspark and no ragged",
        lambda case: (
            case.dp_attention
            and case.algorithm in ("eagle", "eagle3", "dspark")
            and not case.ragged
        ),
        variables={"SGLANG_ENABLE_DP_SPEC_PREFILL_COORDINATION": True},
        percent=25,
    ),
    switch(
        "pp_async",
        "`--pp-async-batch-depth 1`, which keeps one more microbatch in flight",
        "pp",
        lambda case: case.pp > 1 or (case.is_history and not case.requests),
        flags={"pp_async_batch_depth": 1},
        percent=35,
    ),
    switch(
        "silent_chunks",
        "`SGLANG_PP_SKIP_PURE_CHUNKED_OUTPUT_COMM`: an unfinished prefill sends no result back",
        "pp or prefill_pp, with prefill_chunk",
        lambda case: case.prefill_chunk and (case.stages > 1 or not case.requests),
        variables={"SGLANG_PP_SKIP_PURE_CHUNKED_OUTPUT_COMM": True},
        optional_if=lambda case, gpu: True,  # Each chunk may share its batch.
        percent=40,
    ),
    switch(
        "second_rank",
        "each request goes to the rank after its own",
        "dp_attention",
        lambda case: case.dp_attention,
        percent=50,
        evidence="oracles",
    ),
)
