"""DP attention, and what its two ranks share."""

from specdiff.cases.features.blocks import BLOCKS
from specdiff.cases.features.record import setting, switch

FEATURES = (
    setting(
        "dp_attention",
        "this is one of two ranks of DP attention, and the other's batches are made up",
        *("eagle", "eagle3", "multi_layer", "dflash", "dspark"),
        percent=12,
        rules={
            "SGLang turns adaptive off with dp_attention": lambda case: not case.adaptive,
            "SGLang refuses a ragged dflash with dp_attention": lambda case: (
                not (case.selector and case.ragged)
            ),
        },
        flags={"tp_size": 2, "attn_dp_size": 2, "enable_dp_lm_head": True},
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
        "`--ep-size 2` with DeepEP: like a router, the models drop the rows that count as padding",
        "dp_attention, but not dspark",
        lambda case: case.dp_attention and case.algorithm != "dspark",
        flags={"ep_size": 2, "moe_a2a_backend": "deepep"},
        percent=35,
    ),
    switch(
        "second_rank",
        "this rank's rows follow the other's",
        "dp_attention",
        lambda case: case.dp_attention,
        percent=50,
    ),
)
