import time
from types import SimpleNamespace

import pytest

from specdiff.cases.families import problem
from specdiff.cases.patches import load_revert
from specdiff.harness.device.launches import recorded
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.benchmark import SHAPES
from specdiff.harness.studies.figures import rows
from specdiff.harness.studies.figures.catches import catches
from specdiff.harness.studies.figures.versions import Finished
from specdiff.harness.workers.profiler import SGLANG, sampling
from specdiff.reports.options import Target


def test_a_server_can_reach_every_shape():
    assert [problem(shape) for shape in SHAPES] == [None] * len(SHAPES)


def test_a_librarys_time_goes_to_its_caller():
    def sleeper(module):
        return eval("lambda seconds: sleep(seconds)", {"__name__": module, "sleep": time.sleep})

    with sampling() as seconds:
        sleeper("sglang.srt.layers")(0.2)
        sleeper("specdiff.harness.oracles.attention.writes")(0.05)
    assert seconds[SGLANG] > seconds["oracles.attention.writes"] > 0.02


def test_a_kernels_time_goes_to_sglang_through_its_wrappers():
    kernel = recorded("FA3", time.sleep)
    with sampling() as seconds:
        eval("kernel(0.1)", {"__name__": "sglang.srt.layers", "kernel": kernel})
    assert seconds[SGLANG] > 0.9 * sum(seconds.values())


def test_histories_are_counted_by_the_searchs_time_and_by_the_clock(monkeypatch):
    monkeypatch.setattr(rows, "SEARCH_SECONDS", 0.5)
    results = []

    def passed(at):
        return SimpleNamespace(verdict="pass", failed=False, at=at)

    def run(*words, cache, limit):
        results.append(passed(0.1))
        time.sleep(1.5)  # as if a kernel were compiled
        results.extend([passed(0.2), passed(0.6)])
        return Finished(limit, 130, ""), results

    timing = SimpleNamespace(run=run, results=lambda: results, wall_seconds=2)
    reading = rows.ROWS["loop-fa3"].measure(timing)
    assert str(reading).startswith("2 histories; 1 by the clock; 0 failed; stopped after 2 s")


@pytest.mark.slow
def test_a_stored_run_catches_just_the_reverts_that_its_cases_show():
    shown = {name: load_revert(name).case for name in ("24617", "11874")}
    with Engine(Target(device="cpu"), ["fa3"]) as engine:
        results = [engine.check("fa3", case) for case in shown.values()]
        caught = dict(catches(engine, [*shown, "17585"], results))
    assert {name: result.case for name, result in caught.items()} == shown
