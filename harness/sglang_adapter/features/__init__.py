"""Each feature's adapter, in the module that is named as the one with its record."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache

from specdiff.cases.case import Case
from specdiff.cases.features import features_on
from specdiff.harness.cluster.processes import Link
from specdiff.harness.hooks import installed
from specdiff.harness.lane import Lane
from specdiff.harness.sglang_adapter.features import (
    blocks,
    checksum,
    disaggregation,
    eagle,
    graphs,
    hicache,
    layers,
    memory,
    ngram,
    operations,
    ranks,
    runtime,
    sparse,
    states,
    uno,
)
from specdiff.harness.sglang_adapter.features.record import Adapter

_MODULES = (
    *(blocks, checksum, disaggregation, eagle, graphs, hicache, layers, memory, ngram),
    *(operations, ranks, runtime, sparse, states, uno),
)
ADAPTERS: dict[str, Adapter] = {k: v for module in _MODULES for k, v in module.ADAPTERS.items()}


def adapters_of(case: Case) -> list[Adapter]:
    names = (case.algorithm, *(feature.name for feature in features_on(case)))
    own = [ranks.PEERS] * bool(Link.now) + [ADAPTERS[name] for name in names if name in ADAPTERS]
    return [adapter for adapter in own if case.is_history or adapter.in_passes]


def features_hooked(case: Case, lane: Lane) -> AbstractContextManager[None]:
    return adapters_hooked(adapters_of(case), lane)


@contextmanager
def adapters_hooked(adapters: list[Adapter], lane: Lane) -> Iterator[None]:
    emulated = () if lane.real else [hook for one in adapters for hook in _prepared(one).emulated]
    hooks = (*emulated, *(hook for adapter in adapters for hook in adapter.hooks))
    with installed(hooks), ExitStack() as stack:
        for adapter in adapters:
            stack.enter_context(adapter.context())
        yield


@cache
def _prepared(adapter: Adapter) -> Adapter:
    adapter.prepare()
    return adapter
