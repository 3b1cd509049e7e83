"""The options of DFLASH and DSPARK."""

from specdiff.cases.case import Case
from specdiff.cases.features.record import setting, switch, with_graphs

BLOCKS = ("dflash", "dspark")
_HAS_CONFIDENCE = {
    "a ragged dflash needs a selector": lambda case: case.algorithm != "dflash" or case.selector
}


def draft_layer_window(case: Case) -> int:
    return 3 + case.seed % 5 if "sliding_draft" in case.switches else 0


def verify_budget(case: Case) -> float:
    """The share of a ragged verify's tokens that may be accepted."""
    return (0.3, 0.5, 0.8)[case.seed % 3]


def _verify_mode(case: Case) -> str:
    return "compact" if case.compact else "cap-accept"


FEATURES = (
    setting(
        "causal_block", "the draft's attention is causal", "dflash", "dspark", evidence="oracles"
    ),
    setting(
        "from_anchor", "the block's first row drafts too", "dspark", percent=50, evidence="oracles"
    ),
    setting(
        "selector",
        "DFlash2, whose draft walks a path through each row's likeliest tokens",
        "dflash",
        percent=40,
        rules={"selector needs a draft to select": lambda case: case.steps},
        needed_by=("ragged", "compact"),
        evidence="oracles",
        # That kernel is Blackwell's, and holds the real head.
        variables={"SGLANG_DISABLE_DFLASH2_FUSED_SELECT": "1"},
    ),
    setting(
        "compact",
        "a ragged verify leaves the rest out, and packs its rows",
        *("dspark", "dflash"),
        percent=25,
        rules=_HAS_CONFIDENCE,
        implies=("ragged",),
        evidence="oracles",
    ),
    setting(
        "ragged",
        "each request may accept only as many drafts as it is confident of",
        *("dspark", "dflash"),
        percent=20,
        rules=_HAS_CONFIDENCE,
        shrinks_with=("compact",),
        evidence="step",
        # Under overlap the budget comes from earlier steps, and DFLASH has no layout until then.
        optional_if=lambda case, gpu: case.overlap and case.algorithm == "dflash",
        variables={"SGLANG_RAGGED_VERIFY_MODE": _verify_mode},
    ),
    setting(
        "draft_window",
        "`--speculative-draft-window-size`",
        "dflash",
        values=lambda case: [case.draft_tokens + more for more in (0, 1, 3, 8)],
        most=1 << 20,
        rules={"draft_window holds a block": lambda c: not 0 < c.draft_window < c.draft_tokens},
        evidence="oracles",
    ),
    switch(
        "eager_proposal",
        "a block draft's tokens are chosen outside its graph",
        "dflash or dspark, in a history with graphs",
        with_graphs(*BLOCKS),
        variables={"SGLANG_DFLASH_EAGER_DRAFT_SAMPLER": "1", "SGLANG_DSPARK_FOLDED_PROPOSAL": "0"},
        percent=15,
        in_models=True,
    ),
    switch(
        "aux_stream",
        "`SGLANG_OPT_DFLASH_AUX_OVERLAP`: a graph writes the draft's keys on a side stream",
        "dflash, in a history with graphs and overlap, and no hicache",
        lambda case: with_graphs("dflash")(case) and case.overlap and not case.hicache,
        variables={"SGLANG_OPT_DFLASH_AUX_OVERLAP": "1"},
        percent=25,
        evidence="step",
        # A draft with a window of its own writes its keys eagerly.
        optional_if=lambda case, gpu: "sliding_draft" in case.switches,
    ),
    switch(
        "sliding_draft",
        "the draft's layer has a window of its own, so that DFLASH keeps its keys in a ring",
        "dflash or dspark, in a history with causal_block and no draft_window",
        lambda case: case.is_history and case.causal_block and not case.draft_window,
        percent=50,
        evidence="oracles",
    ),
    switch(
        "online_estimator",
        "the draft has no confidence head, so that SGLang estimates its acceptance",
        "a ragged history of dspark",
        lambda case: case.is_history and case.algorithm == "dspark" and case.ragged,
        variables={"SGLANG_DSPARK_USE_ONLINE_ESTIMATOR": "1"},
        percent=35,
        evidence="step",
    ),
)
