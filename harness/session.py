"""`specdiff run` from start to exit code."""

import os
import sys
from collections import Counter
from datetime import datetime
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from specdiff.cases.coverage import Pair, pairs_in
from specdiff.harness.engine import Engine
from specdiff.harness.exits import Exit, exit_code
from specdiff.harness.narrate import describe_events, describe_finding, describe_result
from specdiff.harness.search import Campaign
from specdiff.harness.settings import Search
from specdiff.harness.shrink import findings
from specdiff.reports.records import Result
from specdiff.reports.store import RunFolder

LISTED_PAIRS = 4


def default_out() -> Path:
    return Path("specdiff-runs") / f"{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}"


def announce(engine: Engine) -> None:
    revert = f", {engine.target.revert} reverted" if engine.target.revert else ""
    patches = "".join(f", patched with {path}" for path in engine.target.patches)
    subject = f"SGLang {engine.sglang.version}" if engine.sglang else ", ".join(engine.backends)
    print(f"{subject}{revert}{patches}: {engine.lane}", *engine.notices, sep="\n", flush=True)


class Session:
    def __init__(self, engine: Engine, search: Search, folder: RunFolder) -> None:
        self._engine, self._search, self._folder = engine, search, folder
        self._campaign = Campaign(engine, search)
        self._verdicts: Counter[str] = Counter()
        self._known: Counter[str | None] = Counter()
        self._failures: list[Result] = []
        self._explained: dict[tuple[str, str], Result] = {}
        self._pairs: set[tuple[str, Pair]] = set()
        self._events: Counter[str] = Counter()
        self._deepest = 0
        self._seconds = 0.0

    def run(self, *, resume: bool) -> Exit:
        done = set()
        if resume:
            self._folder.drop_unfinished_line()
            for result in self._folder.results():
                done.add((result.backend, result.case_id))
                self._count(result)
            self._folder.drop_unshrunk_failures(done)
        else:
            command = ["specdiff", *sys.argv[1:]]
            self._folder.begin(
                self._engine.describe_run(command, self._search, self._campaign.unsupported)
            )
        announce(self._engine)
        if any(plan.modes for plan in self._campaign.plans):
            self._engine.start()  # Workers load while the cases are planned.
        try:
            self._search_with_progress(done)
            self._report_failures(shrink=True)
        except KeyboardInterrupt:
            self._report_failures(shrink=False)
            self._summarise()
            print("interrupted; add --resume to the same --out to finish the run")
            return Exit.USAGE
        self._summarise()
        return exit_code(self._verdicts)

    def _search_with_progress(self, done: set[tuple[str, str]]) -> None:
        console = Console(stderr=True)
        description, bar, *_ = Progress.get_default_columns()
        tally = TextColumn("{task.fields[tally]}")
        columns = (description, bar, MofNCompleteColumn(), TimeElapsedColumn(), tally)
        with Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal
        ) as progress:
            total = self._campaign.size
            task = progress.add_task("starting workers", total=total, completed=len(done), tally="")
            for result in self._campaign.results(done, self._seconds):
                self._folder.append(result)
                self._count(result)
                progress.update(task, advance=1, description="searching", tally=self._tally())

    def _count(self, result: Result) -> None:
        self._verdicts[result.verdict] += 1
        self._seconds = max(self._seconds, result.at)
        if result.events:
            self._events.update(result.events)
            self._deepest = max(self._deepest, result.case.steps)
        if result.failed:
            self._failures.append(result)
        elif result.verdict == "known":
            self._known[result.known_issue] += 1
        elif result.verdict != "pass":
            self._explained.setdefault((result.backend, result.cause or result.message), result)
        self._pairs |= {(result.backend, pair) for pair in pairs_in(result.case)}

    def _tally(self) -> str:
        return ", ".join(f"{n} {verdict}" for verdict, n in self._verdicts.most_common())

    def _report_failures(self, *, shrink: bool) -> None:
        if self._failures and shrink:
            first = min(result.at for result in self._failures)
            print(f"first failure after {first:.1f} s of search; shrinking", flush=True)
        for finding in findings(self._engine, self._failures, shrink=shrink):
            command = self._engine.replay_command(self._folder.save_failure(finding.smallest))
            print(f"\n{describe_finding(finding, command)}", flush=True)
            reported = set(map(id, finding.members))
            self._failures = [result for result in self._failures if id(result) not in reported]

    def _summarise(self) -> None:
        for result in self._explained.values():
            print(f"\n{describe_result(result)}")
        print()
        Console().print(self._table())
        for issue in self._engine.known_issues:
            if count := self._known[issue.id]:
                print(f"known ({count}): {issue.id}: {issue.title} {issue.upstream}".rstrip())
        for plan in self._campaign.plans:
            name, reachable = plan.backend.name, set().union(*map(pairs_in, plan.covering))
            if missed := sorted(pair for pair in reachable if (name, pair) not in self._pairs):
                examples = "; ".join(" with ".join(pair) for pair in missed[:LISTED_PAIRS])
                print(
                    f"not reached on {name}: {len(missed)} of {len(reachable)} pairs ({examples})"
                )
        if why := self._campaign.why_short_of_the_limit:
            print(f"not reached: the context limit; {why}")
        if self._events:
            print(describe_events(self._events, self._deepest))
        print(f"{self._tally() or 'no cases'} in {self._seconds:.1f} s: {self._engine.lane}")
        print(f"results: {self._folder.path}")

    def _table(self) -> Table:
        from specdiff.reports import summary  # pandas is slow to import

        empty: dict[tuple[str, str], str] = {}
        for plan in self._campaign.plans:
            name = plan.backend.name
            empty |= {(mode.value, name): summary.NOT_RUN for mode in plan.modes}
            empty |= {(case.mode.value, name): "unsupported" for case in plan.refused}
        matrix = summary.matrix(summary.verdict_counts(self._folder.results()), empty)
        table = Table(f"{self._engine.lane.kernels} kernels", *map(str, matrix.columns))
        for mode, *cells in matrix.itertuples():
            table.add_row(mode, *(Text(cell, summary.style_of(cell)) for cell in cells))
        return table
