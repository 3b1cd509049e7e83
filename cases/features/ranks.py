"""Several ranks: tensor parallelism, DP attention, pipelines, and prefill and decode servers."""

from functools import partial

from specdiff.cases.features.blocks import BLOCKS
from specdiff.cases.features.record import Field, minor, setting, switch

# They are drawn last, by `cases/ranks.py`.
LAYOUT = ("attn_tp", "dp_ranks", "pp", "disaggregated", "prefill_tp")
_IN_LAYOUT = partial(minor, of_batches=True, in_models=True)

SETTINGS = (
    Field(
        "tp",
        "In a history: `--tp-size`, the ranks of one stage. It is `attn_tp` times `attn_dp`",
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
        "In a history: `--pp-size`, 1 or 2",
        least=1,
        most=2,
        rules={
            "SGLang has pipelines only for eagle": lambda case: case.algorithm == "eagle",
            "SGLang has no pipelines with overlap, adaptive or dp_attention": lambda case: (
                not (case.overlap or case.adaptive or case.dp_attention)
            ),
            "pp is played without hicache, state, sparse or disaggregated": lambda case: (
                not (case.hicache or case.recurrent or case.index_topk or case.disaggregated)
            ),
        },
        flags={"pp_size": lambda case: case.pp},
        variables={"SGLANG_ENABLE_PP_SPEC": True},
    ),
    _IN_LAYOUT(
        "disaggregated",
        "In a history: a prefill server hands each request to a decode server, through Mooncake",
        rules={"disaggregated is played without hicache": lambda case: not case.hicache},
        needed_by=("prefill_tp", "late_transfers", "failed_transfer", "fragmented"),
        shrinks_with=("prefill_tp",),
    ),
    _IN_LAYOUT(
        "prefill_tp",
        "With `disaggregated`: the prefill server's ranks, 1, 2 or 4, if they are not `attn_tp`",
        most=4,
        rules={"prefill_tp is 1, 2 or 4": lambda case: case.prefill_tp != 3},
        evidence="oracles",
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
        needed_by=("attn_dp",),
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
        "second_rank",
        "each request goes to the rank after its own",
        "dp_attention",
        lambda case: case.dp_attention,
        percent=50,
        evidence="oracles",
    ),
)
