"""The command `explore`, which grows a corpus."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from specdiff.cases.corpus import Corpus
from specdiff.cases.errors import UsageError
from specdiff.harness.commands.changed_run import backends_to_survey
from specdiff.harness.commands.exits import Exit, exit_after
from specdiff.harness.commands.options import LANE, WORKERS, taking, worker_count
from specdiff.harness.commands.progress import SearchProgress
from specdiff.harness.commands.search_run import announce, report_findings, report_unconfirmed
from specdiff.harness.environment.machine import choose_lane
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.narrate import describe_result
from specdiff.harness.studies.exploring import Exploration
from specdiff.reports.options import Search, Target
from specdiff.reports.store import RunFolder, default_out
from specdiff.reports.tally import NOT_TESTED, Tally

_CASES = ("backends", "modes", "where", "seed", "cases", "seconds", "exit_first")
_HELP = {
    "backends": "Default: all when emulated; on a GPU, fa3, fa4 and trtllm_mha.",
    "modes": "As for run. Default: all but model.",
    "cases": "New cases, over all backends.",
    "seconds": "For the new cases. Default: 600.",
}


@taking(*_CASES, "out", *LANE, "ledgers", "base", "timeout", **_HELP)
def explore(
    target: Target,
    search: Search,
    out: Path | None,
    corpus_folder: Annotated[Path, typer.Argument(metavar="CORPUS", show_default=False)],
    workers: int | None = WORKERS,
) -> Exit:
    """Search for cases that take new branches of SGLang, and keep them in the folder CORPUS."""
    folder = RunFolder(out or default_out())
    folder.require_unused()
    backends = search.backends or backends_to_survey(
        choose_lane(target.device, target.gpu_class)[0]
    )
    with Engine(target, backends, worker_count(workers)) as engine:
        if not engine.sglang:
            raise UsageError(f"{', '.join(backends)} runs no code of SGLang's; choose another")
        corpus_folder.mkdir(parents=True, exist_ok=True)
        corpus = Corpus(corpus_folder)
        exploration, tally, shown = Exploration(engine, search, corpus), Tally(), []
        folder.begin(engine.describe_run(["specdiff", *sys.argv[1:]], search))
        announce(engine)
        progress = SearchProgress(lambda: engine.step or f"the corpus has {len(corpus)} cases")
        interrupted = True
        with suppress(KeyboardInterrupt), progress.shown():
            for trial in exploration.trials():
                folder.append(result := trial.result)
                tally.add(result)
                shown += [result] if result.failed or result.verdict == "error" else []
                progress.done, progress.tally = progress.done + 1, str(tally)
            interrupted = False
        failures = [result for result in shown if result.failed]
        list(report_findings(engine, failures, folder, shrink=not interrupted))
        report_unconfirmed(engine, tally)
        folder.amend(unfinished=interrupted)
    for error in [result for result in shown if not result.failed][:1]:
        print(f"\n{describe_result(error)}")
    for gap in tally.gaps({}):
        print(f"{NOT_TESTED}: {gap}")
    reached = exploration.novelty
    print(f"the corpus has {len(corpus)} cases, and had {len(corpus.entries)}")
    print(f"{len(reached.branches)} branches and {len(reached.events)} events were reached")
    print(f"{tally}: {engine.subject}, {engine.lane}\nresults: {folder.path}")
    return exit_after(tally, {}) or (Exit.USAGE if interrupted else Exit.CLEAN)
