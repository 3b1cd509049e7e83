"""EAGLE, whose draft is fed the target's hidden states, and the algorithms built on its worker."""

from dataclasses import replace
from functools import partial

from specdiff.cases.algorithms.record import ORACLES, TOYS, Algorithm
from specdiff.cases.case import Case
from specdiff.reference.modes import Mode


def _server_flags(name: str, case: Case, **more: object) -> dict[str, object]:
    return {
        "speculative_algorithm": name,
        "speculative_eagle_topk": case.topk,
        "speculative_num_steps": case.steps,
        "speculative_num_draft_tokens": case.draft_tokens,
        **more,
    }


def _most_draft_tokens(topk: int, steps: int) -> int:
    """Counts a full tree: the root, its topk children, and topk * topk for each later step."""
    return 1 + topk + (steps - 1) * topk * topk


def _draft_slots(case: Case) -> int:
    """The KV slots of one step. A paged tree's branches each copy the prefix's last page."""
    paged_tree = case.topk > 1 and case.page_size > 1
    branch = case.most_steps + 2 * case.page_size * paged_tree
    return max(case.topk * branch, case.most_draft_tokens)


EAGLE = Algorithm(
    name="eagle",
    worker="EAGLEWorkerV2",
    server_flags=partial(_server_flags, "EAGLE"),
    passes=(Mode.EXTEND, Mode.DRAFT_DECODE, Mode.TARGET_VERIFY, Mode.DRAFT_EXTEND_V2),
    share=5,
    topks=(1, 1, 1, 2, 2, 2, 3, 4),
    most_draft_tokens=_most_draft_tokens,
    reserved_tokens=lambda case: max(case.topk * case.steps, case.most_draft_tokens),
    draft_slots=_draft_slots,
    toy_draft=f"{TOYS}.drafts:EagleToy",
    draft_oracle=f"{ORACLES}.eagle:EagleOracle",
)
EAGLE3 = replace(
    EAGLE, name="eagle3", server_flags=partial(_server_flags, "EAGLE3"), share=1, captured=3
)
STANDALONE = replace(
    EAGLE,
    name="standalone",
    worker="StandaloneWorkerV2",
    server_flags=partial(_server_flags, "STANDALONE"),
    share=1,
    reserved_tokens=lambda case: 0,
    toy_draft=f"{TOYS}.drafts:StandaloneToy",
    draft_oracle=f"{ORACLES}.eagle:StandaloneOracle",
)
FROZEN_KV_MTP = replace(
    EAGLE,
    name="frozen_kv_mtp",
    worker="FrozenKVMTPWorkerV2",
    server_flags=partial(_server_flags, "FROZEN_KV_MTP"),
    passes=(Mode.EXTEND, Mode.DECODE, Mode.TARGET_VERIFY),
    share=1,
    shares_layers=True,
    toy_draft=f"{TOYS}.drafts:FrozenToy",
    draft_oracle=f"{ORACLES}.eagle:FrozenOracle",
)
MULTI_LAYER = replace(
    EAGLE,
    name="multi_layer",
    worker="MultiLayerEagleWorkerV2",
    server_flags=partial(_server_flags, "EAGLE", enable_multi_layer_eagle=True),
    passes=(Mode.EXTEND, Mode.TARGET_VERIFY, Mode.DRAFT_EXTEND_V2),
    share=1,
    topks=(*[1] * 11, 2),
    steps=(1, 2, 2, 3, 3, 4),
    most_draft_tokens=lambda topk, steps: steps + 1,
    draft_oracle=f"{ORACLES}.layered:LayeredOracle",
)
