"""`specdiff drift`: what a newer SGLang has put out of specdiff's reach."""

from msgspec.structs import replace

from specdiff.cases.where import Where
from specdiff.harness.commands.changed_run import backends_to_survey
from specdiff.harness.commands.exits import Exit
from specdiff.harness.commands.options import WORKERS, taking, worker_count
from specdiff.harness.environment.machine import choose_lane
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE, find_sglang
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.drift import drift as find_drift
from specdiff.harness.workers.trees import Tree
from specdiff.reports.options import Search, Target


@taking("sglang", "adapter", "base", "patches", "backends", "where")
def drift(target: Target, search: Search, workers: int | None = WORKERS) -> Exit:
    """Compare what can be tested on a tree with its base, and say how to mend each difference."""
    backends = search.backends or backends_to_survey(choose_lane("cpu", None)[0])
    with Engine(replace(target, device="cpu"), backends, worker_count(workers)) as engine:
        base = engine.base() or Tree("base", find_sglang(DEFAULT_RELEASE).root, {})
        print(f"{engine.described}, against the base in {base.root} (emulated)", flush=True)
        count = 0
        for line in find_drift(engine, engine.own, base, Where.parse(search.where)):
            print(line, flush=True)
            count += 1
    print(f"differences: {count}" if count else "no drift")
    return Exit.NOT_TESTED if count else Exit.CLEAN
