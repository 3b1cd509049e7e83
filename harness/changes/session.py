"""The first half of `specdiff suite --changed`: the search for the changed lines."""

import sys

from specdiff.harness.backends.builtin import BUILT_IN
from specdiff.harness.backends.record import SGLANG_DRIVER
from specdiff.harness.backends.registry import DEFAULT_BACKENDS
from specdiff.harness.changes.reach import Reach
from specdiff.harness.changes.steering import SteeredSearch
from specdiff.harness.engine import Engine
from specdiff.harness.exits import Exit, exit_after
from specdiff.harness.lane import Lane
from specdiff.harness.machine import missing_modules
from specdiff.harness.narrate import describe_good_news, describe_result, describe_waivers
from specdiff.harness.session import announce, report_findings
from specdiff.harness.settings import Search
from specdiff.reports.records import Changes
from specdiff.reports.store import RunFolder
from specdiff.reports.tally import NOT_TESTED, Tally


def backends_to_survey(lane: Lane, named: tuple[str, ...] = ()) -> tuple[str, ...]:
    """All when emulated. On a GPU each one has kernels to compile, so it must be named."""
    own = [backend for backend in BUILT_IN if backend.driver == SGLANG_DRIVER]
    if not lane.real:
        return tuple(backend.name for backend in own)
    wanted = named or DEFAULT_BACKENDS
    return tuple(b.name for b in own if b.name in wanted and not missing_modules(b))


def search_changes(
    engine: Engine, search: Search, reach: Reach, folder: RunFolder, *, require_all: bool
) -> Exit:
    folder.begin(engine.describe_run(["specdiff", *sys.argv[1:]], search))
    announce(engine)
    print(f"searching for cases that run {len(reach.lines)} changed lines", flush=True)
    results = []
    for trial in SteeredSearch(engine, search, reach).trials():
        folder.append(trial.result)
        results.append(trial.result)
    changes, tally = reach.summary(require_all=require_all), Tally(results)
    folder.amend(changes=changes)
    failures = [result for result in results if result.failed]
    for _ in report_findings(engine, failures, folder):
        pass
    for error in [result for result in results if result.verdict == "error"][:1]:
        print(f"\n{describe_result(error)}")
    if not failures:
        for issue in engine.fixed_by_change({job.case.mode for job in reach.entering}):
            print(describe_good_news(issue))
    unproved = [issue for issue in engine.ledger if issue.id in tally.known(confirmed=False)]
    for line in describe_waivers(tally, unproved, engine.unfixed):
        print(line)
    for gap in tally.gaps({}):
        print(f"{NOT_TESTED}: {gap}")
    print(f"{tally}: {engine.subject}, {engine.lane}", flush=True)
    folder.finish()
    return exit_after(tally, {}) or (Exit.CLEAN if changes.tested else Exit.NOT_TESTED)


def describe_changes(changes: Changes, lane: Lane) -> str:
    lines = [
        f"not run by any judged case: {path}:{spans}" for path, spans in changes.unreached_spans
    ]
    if lines and lane.real:
        lines.append("lines of kernels cannot be traced on a GPU; Triton's can with --device cpu")
    return "\n".join([*lines, f"{NOT_TESTED}: " * (not changes.tested) + changes.summary])
