"""DeepSeek's sparse attention, and its options."""

from specdiff.cases.case import Case
from specdiff.cases.features.record import minor, setting, switch

SPARSE_ALGORITHMS = ("eagle", "ngram", "dflash", "dspark")


def _may_share_its_index(case: Case) -> bool:
    return bool(case.index_topk) and not case.own_chain


FEATURES = (
    minor(
        "sparse",
        "DeepSeek's sparse attention: an indexer selects the keys of each query",
        lambda case: bool(case.index_topk),
        served_by=("dsa",),
        evidence="oracles",
    ),
    minor(
        "index_topk",
        "With `sparse`: how many keys a query selects",
        most=2048,
        rules={
            "index_topk needs mla": lambda case: case.mla,
            # FlashMLA's sparse prefill takes no other.
            "index_topk must be a multiple of 128": lambda case: case.index_topk % 128 == 0,
            f"index_topk is for {', '.join(SPARSE_ALGORITHMS)}": lambda case: (
                case.algorithm in SPARSE_ALGORITHMS
            ),
        },
        shrinks_with=("own_chain", "index_share"),
        evidence="oracles",
    ),
    minor(
        "own_chain",
        "With `sparse`: the model's config has `dsa_draft_attends_to_own_chain`",
        rules={"own_chain needs index_topk": lambda case: case.index_topk},
        evidence="oracles",
    ),
    setting(
        "index_share",
        "a sparse draft's steps reuse the selection of the token before them",
        "eagle",
        percent=70,
        rules={"index_share needs index_topk, and no own_chain": _may_share_its_index},
        evidence="oracles",
    ),
    switch(
        "older_topk",
        "`SGLANG_OPT_USE_TOPK_V2=0`",
        "an index_topk of 2,048",
        lambda case: case.index_topk == 2048,
        variables={"SGLANG_OPT_USE_TOPK_V2": "0"},
        only_in_histories=False,
        percent=60,
    ),
    switch(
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
SPARSE_FIELDS = {feature.name for feature in FEATURES}
