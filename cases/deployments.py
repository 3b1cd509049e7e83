"""Draws what is fixed when a server starts: the model, the page size and speculation."""

from collections.abc import Sequence
from typing import cast

from specdiff.cases.case import Case, KVDtype
from specdiff.cases.choices import Chooser
from specdiff.cases.validity import MLA_HEAD_DIM, MLA_VALUE_DIM, WIDE_HEAD_DIM, most_draft_tokens
from specdiff.cases.where import V, Where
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
STEPS = (1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 7, 9)
WINDOWS = (1, 2, 3, 4, 7, 8, 15, 16, 31, 63, 127, 128, 1023)
CHUNKS = (4, 8, 16, 32, 64, 128, 256, 512)
SOFTCAPS = (2, 30, 50)
TRAIT_PERCENT = 12


class DeadEnd(Exception):
    """The choices so far leave nothing that the conditions allow."""

    def __init__(self, rule: str | None = None) -> None:
        super().__init__(rule)
        self.rule = rule  # the rule of reachability that stood in the way, if one did


class Steering:
    """Picks among the values that the conditions allow."""

    def __init__(self, chooser: Chooser, where: Where) -> None:
        self.chooser, self.where = chooser, where

    def pick(self, field: str, usual: Sequence[V]) -> V:
        allowed = self.where.among(field, usual)
        allowed = allowed or cast(list[V], self.where.values_near_bounds(field))
        if not allowed:
            raise DeadEnd
        return self.chooser.pick(allowed)

    def trait(self, field: str, on: Sequence[int] = (1,), percent: int = TRAIT_PERCENT) -> int:
        """0, or now and then one of `on`; always one of them where 0 is ruled out."""
        wanted = self.chooser.chance(percent) and any(self.where.allows(field, v) for v in on)
        return self.pick(field, on) if wanted or not self.where.allows(field, 0) else 0

    def demands(self, *fields: str) -> bool:
        return not all(self.where.allows(field, 0) for field in fields)


def draw_deployment(chooser: Chooser, where: Where) -> Case:
    """A case with no requests yet. Modes that do not speculate drop its speculation settings."""
    steer = Steering(chooser, where)
    page_size = steer.pick("page_size", PAGE_SIZES)
    topk = steer.pick("topk", TOPKS)
    steps = steer.pick("steps", STEPS)
    most = most_draft_tokens(topk, steps)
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
    layer_traits = ("window", "chunk", "sinks", "softcap", "swa_pool", "full_layers")
    plain = steer.demands(*layer_traits, "unequal_heads", "bidirectional", "bidirectional_decoder")
    only_mla = not where.allows("head_dim", 256) and where.allows("head_dim", MLA_HEAD_DIM)
    percent = 100 if steer.demands("kv_capacity") else 0 if plain else 50 if only_mla else 6
    if steer.trait("mla", percent=percent):
        return case.replace(
            mla=True,
            q_heads=steer.pick("q_heads", (8, 16)),
            head_dim=MLA_HEAD_DIM,
            v_head_dim=MLA_VALUE_DIM,
        )
    return _with_layer_traits(_with_heads(case, steer), steer)


def _with_heads(case: Case, steer: Steering) -> Case:
    q_heads, kv_heads = steer.chooser.pick(HEADS)
    if steer.trait("unequal_heads", percent=6):
        head_dim, v_head_dim = steer.chooser.pick(UNEQUAL_HEAD_DIMS)
    else:
        head_dim = v_head_dim = steer.pick("head_dim", HEAD_DIMS)
    head_dim = steer.pick("head_dim", [head_dim])
    if head_dim in RARE_HEAD_DIMS:
        q_heads, kv_heads = RARE_HEADS
    v_head_dim = steer.pick("v_head_dim", [v_head_dim])
    kv_heads = steer.pick("kv_heads", [kv_heads])
    return case.replace(
        q_heads=steer.pick("q_heads", [q_heads if q_heads % kv_heads == 0 else 4 * kv_heads]),
        kv_heads=kv_heads,
        head_dim=head_dim,
        v_head_dim=0 if v_head_dim == head_dim else v_head_dim,
    )


def _with_layer_traits(case: Case, steer: Steering) -> Case:
    window_percent = 100 if steer.demands("swa_pool", "full_layers", "local") else 2 * TRAIT_PERCENT
    window = steer.trait("window", WINDOWS, 0 if steer.demands("chunk") else window_percent)
    chunks = [chunk for chunk in CHUNKS if chunk % case.page_size == 0]
    chunk = 0 if window else steer.trait("chunk", chunks, TRAIT_PERCENT // 2)
    swa_pool = bool((window or chunk) and steer.trait("swa_pool", percent=40))
    return case.replace(
        window=window,
        chunk=chunk,
        swa_pool=swa_pool,
        full_layers=swa_pool or bool((window or chunk) and steer.trait("full_layers", percent=40)),
        sinks=bool(steer.trait("sinks")),
        softcap=steer.trait("softcap", SOFTCAPS),
    )
