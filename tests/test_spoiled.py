"""Most histories keep out of the regions that a known bug spoils, and none is left untested."""

import itertools

from specdiff.cases.where import Where
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.registry import find_backend
from specdiff.harness.search.plan import Plan
from specdiff.harness.search.spoiled import is_spoiled
from specdiff.reference.modes import Mode

DEEP_TREES = Where.parse("topk>1,steps>2,algorithm=eagle")


def histories(count, where=Where()):  # noqa: B008
    plan = Plan(find_backend("fa3"), Architecture.HOPPER, [Mode.LOOP], where, seed=5)
    return list(itertools.islice(plan.rest(), count))


def test_few_histories_are_in_a_spoiled_region(monkeypatch):
    cases = histories(400)
    spoiled = sum(is_spoiled(case, "fa3") for case in cases)
    assert any(map(DEEP_TREES.matches, cases))
    monkeypatch.setattr("specdiff.harness.search.spoiled.MOST_PUT_OFF", 0)
    assert 10 < spoiled < sum(is_spoiled(case, "fa3") for case in histories(400)) / 2


def test_a_spoiled_region_can_be_asked_for():
    assert sum(is_spoiled(case, "fa3") for case in histories(20, DEEP_TREES)) == 20
