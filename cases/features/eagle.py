"""The options of EAGLE, and of the algorithms built on its worker."""

from specdiff.cases.case import Case
from specdiff.cases.features.layers import has_local_layers
from specdiff.cases.features.record import minor, setting, switch, with_graphs


def adaptive_settings(case: Case) -> dict[str, object]:
    """Settings under which the depth changes every few steps, and with the batch's size."""
    alone = sorted({0, 1, case.steps, case.most_steps})
    eager = {"warmup_batches": 0, "update_interval": 1 + case.seed % 2, "ema_alpha": 0.8}
    return {"1": {"candidate_steps": alone}, "3": {"candidate_steps": alone[:-1]}, **eager}


FEATURES = (
    minor(
        "rejection",
        "Rejection sampling of a chain, not the tree sampler",
        stage="history",
        percent=15,
        rules={
            "rejection is for sampling or loop, with topk 1": lambda case: (
                case.mode.record.family != "pass" and case.topk == 1
            ),
            "rejection is for eagle, eagle3 and multi_layer": lambda case: (
                case.algorithm in ("eagle", "eagle3", "multi_layer")
            ),
        },
        flags={"speculative_use_rejection_sampling": True},
    ),
    setting(
        "adaptive",
        "`--speculative-adaptive`, from 0 to `steps` + 2 steps",
        *("eagle", "eagle3"),
        percent=45,
        rules={"adaptive needs topk 1": lambda case: case.topk == 1},
        evidence="step",
    ),
    setting("token_map", "the draft knows only some tokens", "eagle", "eagle3", percent=15),
    setting(
        "chained",
        "each draft model is fed the states of the one before",
        "multi_layer",
        evidence="oracles",
    ),
    setting(
        "local_draft",
        "the draft's layers have the target's window or chunk",
        *("eagle", "eagle3", "standalone"),
        rules={"local_draft needs a window or a chunk": has_local_layers},
        evidence="oracles",
    ),
    switch(
        "eager_draft_extend",
        "`SGLANG_DISABLE_DRAFT_EXTEND_CUDA_GRAPH`",
        "eagle, eagle3 or standalone, in a history with graphs",
        with_graphs("eagle", "eagle3", "standalone"),
        variables={"SGLANG_DISABLE_DRAFT_EXTEND_CUDA_GRAPH": "1"},
        percent=5,
        in_models=True,
    ),
    switch(
        "graph_per_step",
        "`SGLANG_ENABLE_SINGLE_CG_DRAFT=0`",
        "multi_layer, in a history with graphs",
        with_graphs("multi_layer"),
        variables={"SGLANG_ENABLE_SINGLE_CG_DRAFT": "0"},
        percent=30,
        in_models=True,
    ),
    switch(
        "fused_draft_sample",
        "`SGLANG_OPT_USE_FUSED_DRAFT_SAMPLE`",
        "a history with rejection",
        lambda case: case.is_history and case.rejection,
        variables={"SGLANG_OPT_USE_FUSED_DRAFT_SAMPLE": "1"},
        percent=30,
        yields_to=("deterministic",),
        optional_if=lambda case, gpu: gpu not in ("", "blackwell"),  # The kernel is for SM100.
    ),
)
