"""Draws what is fixed when a server starts: the model, the page size and speculation."""

from specdiff.cases.algorithms.eagle import EAGLE
from specdiff.cases.case import Case, KVDtype
from specdiff.cases.choices import Chooser
from specdiff.cases.features import FEATURES
from specdiff.cases.features.states import STATES
from specdiff.cases.steering import Steering
from specdiff.cases.validity import MLA_HEAD_DIM, MLA_VALUE_DIM, WIDE_HEAD_DIM
from specdiff.cases.where import Where
from specdiff.reference.modes import Mode

# (q_heads, kv_heads) on one tensor-parallel rank: MHA, GQA and MQA. Few, since JIT kernels are
# compiled for each.
HEADS = ((1, 1), (2, 2), (4, 2), (4, 2), (8, 2), (4, 1), (8, 1), (7, 1))
# Seldom drawn, and on one layout of heads, since each has kernels of its own to compile.
RARE_HEAD_DIMS, RARE_HEADS = (80, 96, WIDE_HEAD_DIM), (4, 2)
HEAD_DIMS = (64, 64, 64, 128, 128, 256) * 10 + RARE_HEAD_DIMS
KV_DTYPES: tuple[KVDtype, ...] = ("auto",) * 28 + ("fp8_e4m3",) * 4 + ("fp8_e5m2",)
UNEQUAL_HEAD_DIMS = ((192, 128), (64, 256))
PAGE_SIZES = (1, 1, 1, 1, 2, 2, 2, 4, 4, 8, 16, 16, 32, 64, 128, 256)
TOPKS = (1, 1, 1, 1, 1, 2, 2, 2, 3, 4, 4, 5, 8, 8, 10, 16)
INDEX_TOPKS = (*[128] * 12, 256, 256, 256, 2048)
STEPS = (1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 7, 9)
_NOT_IN_MLA = (
    *(feature.name for feature in FEATURES if feature.stage in ("reach", "layer")),
    *("unequal_heads", "bidirectional", "bidirectional_decoder"),
)


def draw_deployment(chooser: Chooser, where: Where) -> Case:
    """A case with no requests yet. Modes that do not speculate drop its speculation settings."""
    steer = Steering(chooser, where)
    page_size = steer.pick("page_size", PAGE_SIZES)
    topk = steer.pick("topk", TOPKS)
    steps = steer.pick("steps", STEPS)
    most = EAGLE.most_draft_tokens(topk, steps)
    sizes = (steps + 1, steps + 2, topk + steps, 2 * steps + 1, 8, 16, 32, 64, min(most, 24))
    draft_tokens = steer.pick("draft_tokens", [n for n in sizes if steps < n <= most] or [0])
    case = Case(
        mode=Mode.DECODE,
        requests=(),
        dtype=steer.pick("dtype", ("float16", "bfloat16")),
        kv_dtype=steer.pick("kv_dtype", KV_DTYPES),
        topk=topk,
        steps=steps,
        draft_tokens=draft_tokens,
        page_size=page_size,
    )
    if steer.demands_state:
        return _with_state(case, steer)
    plain = steer.demands(*_NOT_IN_MLA)
    only_mla = not where.allows("head_dim", 256) and where.allows("head_dim", MLA_HEAD_DIM)
    percent = 100 if steer.demands("kv_capacity") else 0 if plain else 50 if only_mla else 6
    if steer.demands_sparse:
        case = steer.with_indexer(case, INDEX_TOPKS)
    if case.mla or steer.maybe("mla", percent=percent):
        case = case.replace(mla=True, head_dim=MLA_HEAD_DIM, v_head_dim=MLA_VALUE_DIM)
        return case.replace(q_heads=steer.pick("q_heads", (8, 16)))
    return steer.with_features(steer.with_features(_with_heads(case, steer), "reach"), "layer")


def _with_state(case: Case, steer: Steering) -> Case:
    """The recurrent layers have the attention's heads. They are few, and so are the drafts."""
    state = steer.pick("state", STATES)
    q_heads, kv_heads = steer.chooser.pick(((1, 1), (1, 1), (2, 1), (2, 2)))
    q_heads = steer.pick("q_heads", [q_heads])
    fewer = steer.where.among("draft_tokens", [min(case.draft_tokens, case.steps + 4)])
    return case.replace(
        state=state,
        q_heads=q_heads,
        kv_heads=steer.pick("kv_heads", [q_heads if state == "kda" else kv_heads]),
        head_dim=steer.pick("head_dim", (64, 64, 64, 128)),
        draft_tokens=fewer[0] if fewer else case.draft_tokens,
    )


def _with_heads(case: Case, steer: Steering) -> Case:
    q_heads, kv_heads = steer.chooser.pick(HEADS)
    if steer.maybe("unequal_heads", percent=6):
        head_dim, v_head_dim = steer.chooser.pick(UNEQUAL_HEAD_DIMS)
    else:
        head_dim = v_head_dim = steer.pick("head_dim", HEAD_DIMS)
    head_dim = steer.pick("head_dim", [head_dim])
    if head_dim in RARE_HEAD_DIMS:
        q_heads, kv_heads = RARE_HEADS
    v_head_dim = steer.pick("v_head_dim", [v_head_dim])
    kv_heads = steer.pick("kv_heads", [kv_heads])
    q_heads = steer.pick("q_heads", [q_heads if q_heads % kv_heads == 0 else 4 * kv_heads])
    case = case.replace(q_heads=q_heads, kv_heads=kv_heads, head_dim=head_dim)
    return case.replace(v_head_dim=0 if v_head_dim == head_dim else v_head_dim)
