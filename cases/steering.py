"""Makes a generator's choices within the conditions of a search."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import cast, get_args

from specdiff.cases.case import Case
from specdiff.cases.choices import Chooser, DeadEnd
from specdiff.cases.features import FEATURES, SWITCHES
from specdiff.cases.features.record import Feature, Stage
from specdiff.cases.features.sparse import SPARSE_FIELDS
from specdiff.cases.features.states import STATE_FIELDS
from specdiff.cases.where import V, Where

_BY_STAGE = {stage: [t for t in FEATURES if t.stage == stage] for stage in get_args(Stage)}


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

    def maybe(self, field: str, on: Sequence[int] = (1,), *, percent: int) -> int:
        """Draws one of `on` in `percent` of the draws, or always if 0 is ruled out; else 0."""
        wanted = self.chooser.chance(percent) and any(self.where.allows(field, v) for v in on)
        return self.pick(field, on) if wanted or not self.where.allows(field, 0) else 0

    def demands(self, *fields: str) -> bool:
        return not self.where.excludes_zero.isdisjoint(fields)

    @property
    def demands_state(self) -> bool:
        return not self.where.allows("state", "none") or self.demands(*STATE_FIELDS)

    @property
    def demands_sparse(self) -> bool:
        return self.demands(*SPARSE_FIELDS)

    def with_indexer(self, case: Case, sizes: Sequence[int]) -> Case:
        index_topk = self.pick("index_topk", sizes)
        own_chain = self.maybe("own_chain", percent=0 if self.demands("index_share") else 40)
        return case.replace(mla=True, index_topk=index_topk, own_chain=bool(own_chain))

    def with_features(self, case: Case, stage: Stage) -> Case:
        """Draws each feature of the stage that the case can have."""
        for feature in _BY_STAGE[stage]:
            if getattr(case, feature.name) or feature.broken_rule(case):
                continue
            values = feature.values(case)
            percent = 100 if self.demands(*feature.needed_by) else feature.percent
            percent = 0 if self.demands(*feature.yields_to) else percent
            if value := self.maybe(feature.name, values, percent=percent):
                on = {feature.name: value if feature.most > 1 else True}
                case = case.replace(**on, **dict.fromkeys(feature.implies, True))
        return case


def with_switches(case: Case, where: Where) -> Case:
    """Draws from the case's own seed, so that a new switch moves no other choice of a search."""
    on = [name for name in SWITCHES if name in where.excludes_zero]
    for switch in _offered(case.seed):
        most = where.allows("switches", len(on)) and not where.allows("switches", len(on) + 1)
        idle = not set(on).isdisjoint(switch.yields_to)
        wanted = switch.name not in on and where.allows(switch.name, 1) and not (idle or most)
        if wanted and switch.fits(case.replace(switches=tuple(on)) if on else case):
            on.append(switch.name)
    return case.replace(switches=tuple(sorted(on))) if on else case


@lru_cache(maxsize=10_000)
def _offered(seed: int) -> list[Feature]:
    """By a hash, since seeding a generator for each switch of each seed is slow."""
    hashes = (blake2b(f"{seed}/{name}".encode(), digest_size=4).digest() for name in SWITCHES)
    drawn = zip(SWITCHES.values(), map(int.from_bytes, hashes), strict=True)
    return [one for one, number in drawn if number % 100 < one.percent]
