"""Several ranks: tensor parallelism, DP attention, pipelines, and prefill and decode servers."""

from functools import partial

from specdiff.cases.case import Case
from specdiff.cases.features.blocks import BLOCKS, draft_layer_window
from specdiff.cases.features.record import Field, minor, setting, switch

# They are drawn last, by `cases/ranks.py`.
LAYOUT = ("attn_tp", "dp_ranks", "pp", "disaggregated", "prefill_tp")
# Asking for one of these asks for a server of several ranks, or for several processes.
OF_RANKS = {
    *("tp", "attn_tp", "pp", "prefill_tp"),
    *("attn_dp", "dp_ranks", "dp_attention", "shared_head", "experts", "second_rank"),
}
OF_PEERS = {*OF_RANKS, "disaggregated", "late_transfers", "failed_transfer", "fragmented"}
_NO_HIDDEN_STATES = "SGLang returns no hidden states across stages or servers"
_IN_LAYOUT = partial(minor, of_batches=True, in_models=True)


def _has_a_ring(case: Case) -> bool:
    return case.algorithm == "dflash" and bool(draft_layer_window(case))


def _is_disaggregated(case: Case) -> bool:
    """The servers are drawn after the requests."""
    return case.disaggregated or (case.is_history and not case.requests)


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
            _NO_HIDDEN_STATES: lambda case: "hidden_states" not in case.asks,
            "a toy's stage has one layer, and so no swa_pool": lambda case: not case.swa_pool,
            "pp is played without hicache, state, sparse or disaggregated": lambda case: (
                not (case.hicache or case.recurrent or case.index_topk or case.disaggregated)
            ),
        },
        flags={"pp_size": lambda case: case.pp},
        variables={"SGLANG_ENABLE_PP_SPEC": True},
        in_models=False,
    ),
    _IN_LAYOUT(
        "disaggregated",
        "In a history: a prefill server hands each request to a decode server, through Mooncake",
        rules={
            "disaggregated is played without hicache": lambda case: not case.hicache,
            "SGLang refuses rejection with a token_map on a decode server": lambda case: (
                not (case.rejection and case.token_map)
            ),
            "a prefill server has no request to mix in": lambda case: not case.mixed_chunk,
            _NO_HIDDEN_STATES: lambda case: "hidden_states" not in case.asks,
        },
        evidence="oracles",
        needed_by=("prefill_tp", "late_transfers", "failed_transfer", "fragmented"),
        shrinks_with=("prefill_tp",),
    ),
    _IN_LAYOUT(
        "prefill_tp",
        "With `disaggregated`: the prefill server's ranks, 1, 2 or 4, if they are not `attn_tp`",
        most=4,
        rules={
            "prefill_tp is 1, 2 or 4": lambda case: case.prefill_tp != 3,
            "SGLang runs uno on one rank": lambda case: case.algorithm != "uno",
            "SGLang refuses unequal TP for a draft's ring, and for plain heads beside mla": (
                lambda case: not (case.algorithm in BLOCKS and case.mla) and not _has_a_ring(case)
            ),
            "a toy's state has one head on each rank": lambda case: not case.recurrent,
        },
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
        in_models=True,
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
        "late_transfers",
        "the threads that transfer and take messages miss ticks, so that transfers overtake",
        "disaggregated",
        _is_disaggregated,
        percent=60,
        evidence="oracles",
        in_models=True,
    ),
    switch(
        "failed_transfer",
        "one of the first writes fails halfway",
        "disaggregated",
        _is_disaggregated,
        percent=12,
        optional_if=lambda case, gpu: True,  # There may be fewer writes.
    ),
    switch(
        "fragmented",
        "each server's free pages are in an order of their own",
        "disaggregated",
        _is_disaggregated,
        percent=50,
        evidence="oracles",
        in_models=True,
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
