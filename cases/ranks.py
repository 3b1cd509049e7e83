"""Draws and shrinks the ranks and servers of a history, and says which can occur."""

import itertools
from collections.abc import Iterator

from msgspec.structs import replace

from specdiff.cases.case import Case, Rules
from specdiff.cases.choices import DeadEnd, SeededChooser
from specdiff.cases.features import FIELDS, STORED_FEATURES
from specdiff.cases.features.disaggregation import MOST_PROCESSES
from specdiff.cases.features.ranks import LAYOUT, OF_PEERS, OF_RANKS
from specdiff.cases.layout import places_of
from specdiff.cases.steering import Steering
from specdiff.cases.where import Where

ONLY_EMULATED = "several ranks need several GPUs; add --device cpu to emulate them"
TP_PERCENT, PP_PERCENT, DISAGGREGATED_PERCENT = 6, 20, 6
_ONE_RANK = Where.parse("tp=1,dp_attention=0,pp=1,prefill_pp=0")
_ONE_PROCESS = _ONE_RANK & Where.parse("disaggregated=0")
_FEATURES = {feature.name: feature for feature in STORED_FEATURES if feature.name in LAYOUT}


def alone_unless_asked(where: Where) -> Where:
    """Adds that one process plays the case, unless the conditions ask for several."""
    return where if where.excludes_zero & OF_PEERS else where & _ONE_PROCESS


def on_one_gpu(where: Where) -> Where:
    """The same, but two servers that are asked for have one rank each."""
    asked = where.excludes_zero & OF_PEERS
    if asked and not asked & OF_RANKS:
        return where & _ONE_RANK & Where.parse("prefill_tp=0")
    return alone_unless_asked(where)


def with_ranks(case: Case, where: Where) -> Case:
    """Draws from the case's own seed, so that it moves no other choice."""
    steer = Steering(chooser := SeededChooser(case.seed, "ranks"), where)

    def has(name: str, percent: int) -> bool:
        feature = _FEATURES[name]
        likely = chooser.chance(percent) and where.allows(name, feature.least + 1)
        return steer.demands(name, *feature.needed_by) or (likely and feature.fits(case))

    sizes = (2, 2, 2, 4) if has("attn_tp", TP_PERCENT * (1 + 2 * case.dp_attention)) else (1,)
    dp_ranks = chooser.shuffled((2, 2, 2, 4)) if case.dp_attention else (2,)
    for attn_tp, ranks in itertools.product((*chooser.shuffled(sizes), 1, 2, 4), dp_ranks):
        laid = case.replace(attn_tp=attn_tp, dp_ranks=ranks)
        counts = {name: FIELDS[name].value_in(laid) for name in ("tp", "attn_tp", "attn_dp")}
        fits = laid.tp <= 4 or where.allows("tp", 8) > where.allows("tp", 4)
        if fits and all(where.allows(name, count) for name, count in counts.items()):
            break
    else:
        raise DeadEnd
    apart = has("disaggregated", 0 if steer.demands("pp") else DISAGGREGATED_PERCENT)
    staged = has("pp", 0 if apart else PP_PERCENT)
    stages = (2, 2, 3) if _FEATURES["pp"].fits(laid.replace(pp=3)) else (2,)
    laid = laid.replace(pp=steer.pick("pp", stages) if staged else 1, disaggregated=apart)
    if apart:
        others = [size for size in (1, 1, 2, 2, 2, 4) if size != laid.attn_tp]
        percent = 30 * _FEATURES["prefill_tp"].fits(case)
        laid = laid.replace(prefill_tp=steer.maybe("prefill_tp", others, percent=percent))
    return _routed(laid, chooser) if case.dp_attention else laid


def _routed(case: Case, chooser: SeededChooser) -> Case:
    """A request that shares the first one's prompt goes where that is cached."""
    ranks = [chooser.integer(0, case.attn_dp - 1) for _ in case.requests]
    stays = [not at or request.shared or case.hicache for at, request in enumerate(case.requests)]
    routes = zip(case.requests, ranks, stays, strict=True)
    return case.replace(requests=tuple(r if s else replace(r, rank=n) for r, n, s in routes))


def rank_rules(case: Case) -> Rules:
    yield case.dp_ranks in (2, 4), "dp_ranks is 2 or 4"
    yield case.dp_attention or case.dp_ranks == 2, "dp_ranks needs dp_attention"
    yield case.disaggregated or not case.prefill_tp, "prefill_tp needs disaggregated"
    yield case.prefill_tp != case.attn_tp, "for servers of equal TP, leave prefill_tp out"
    yield len(places_of(case)) <= MOST_PROCESSES, f"a history has at most {MOST_PROCESSES} ranks"
    pages = max(-(-request.prefix // case.page_size) for request in case.requests)
    roomy = not case.disaggregated or (pages + 1) * case.page_size + 3 <= case.pool
    yield roomy, "a prefill server refuses a prompt unless its pool has a page and 3 slots to spare"
    known = all(0 <= request.rank < case.attn_dp for request in case.requests)
    yield known, "a request's rank is less than attn_dp"


def with_fewer_ranks(case: Case) -> Iterator[Case]:
    for ranks in (1, 2) if case.dp_attention else ():
        requests = tuple(replace(request, rank=request.rank % ranks) for request in case.requests)
        yield case.replace(requests=requests, dp_ranks=2, dp_attention=ranks > 1)
        yield case.replace(requests=requests)
    yield case.replace(attn_tp=case.attn_tp // 2 or 1)
    yield case.replace(pp=min(case.pp, 2))
    yield case.replace(prefill_tp=case.prefill_tp // 2)
