"""Carries out `specdiff run`: searches, shrinks the failures and prints the summary."""

import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from specdiff.cases.coverage import Pair, pairs_in
from specdiff.cases.known import KnownIssue, worst_first
from specdiff.cases.markdown import printable
from specdiff.harness.commands.exits import Exit, exit_after
from specdiff.harness.commands.progress import SearchProgress, logged
from specdiff.harness.commands.resuming import require_same_code
from specdiff.harness.search.campaign import Campaign
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.exposure import describe_exposure
from specdiff.harness.search.narrate import (
    describe_events,
    describe_finding,
    describe_good_news,
    describe_result,
    describe_waivers,
)
from specdiff.harness.search.shrink import Finding, findings
from specdiff.harness.workers.messages import Job
from specdiff.reference.modes import Mode
from specdiff.reports import summary
from specdiff.reports.options import Search
from specdiff.reports.records import Result
from specdiff.reports.store import RunFolder
from specdiff.reports.tally import NOT_TESTED, Tally
from specdiff.reports.terminal import verbatim

LISTED_PAIRS, LISTED_ISSUES, LISTED_REFUSALS = 4, 5, 2


def announce(engine: Engine) -> None:
    print(f"{engine.described}: {engine.lane}", *engine.notices, sep="\n", flush=True)


def report_findings(
    engine: Engine, failures: list[Result], folder: RunFolder, *, shrink: bool = True
) -> Iterator[Finding]:
    """Groups failures into findings, and saves, prints and yields each finding."""
    with logged(lambda: engine.step or f"shrinking {len(failures)} failures"):
        for finding in findings(engine, failures, shrink=shrink):
            saved = folder.save_failure(finding.smallest, finding.log, finding.trace)
            command = engine.replay_command(saved, fixed=finding.smallest.fixed)
            print(f"\n{describe_finding(finding, command)}", flush=True)
            yield finding


def report_good_news(engine: Engine, modes: Collection[str]) -> None:
    """Prints the known issues of these modes that the change has fixed."""
    with logged(lambda: engine.step):
        for issue in engine.fixed_by_change(modes):
            print(describe_good_news(issue))


def report_unconfirmed(engine: Engine, tally: Tally) -> None:
    """Prints the known issues that explain a failure by their signature alone."""
    unproved = [issue for issue in engine.ledger if issue.id in tally.known(confirmed=False)]
    _print_waivers(engine, tally, unproved)


def _print_waivers(engine: Engine, tally: Tally, issues: list[KnownIssue]) -> None:
    # Finding out which fixes do not apply takes seconds.
    unfixed = engine.unfixed if tally.known(confirmed=False) else {}
    for line in describe_waivers(tally, issues, unfixed):
        print(line)


def _left_out(issues: int, refusals: int) -> str:
    counts = {"known issues": issues, "reasons for `unsupported`": refusals}
    return ", ".join(f"more {what}: {count}" for what, count in counts.items() if count)


class SearchRun:
    def __init__(
        self, engine: Engine, search: Search, folder: RunFolder, *, verbose: bool = False
    ) -> None:
        self._engine, self._search, self._folder = engine, search, folder
        self._verbose = verbose
        self._campaign = Campaign(engine, search)
        self._tally = Tally()
        self._failures: list[Result] = []
        self._explained: dict[tuple[str, str], Result] = {}
        self._pairs: set[tuple[str, Pair]] = set()
        self._events: dict[str, Counter[str]] = defaultdict(Counter)  # by algorithm
        self._deepest: Counter[str] = Counter()
        self._notes_on_pairs: dict[tuple[str, str], str] = {}  # by pair of real classes
        self._known: list[Job] = []
        self._seconds = 0.0

    def run(self, *, resume: bool) -> Exit:
        done = set()
        if resume:
            require_same_code(self._folder.run(), self._engine)
            self._folder.drop_unfinished_line()
            for result in self._folder.results():
                done.add((result.backend, result.case_id))
                self._count(result)
            self._folder.drop_unshrunk_failures(done)
        else:
            command, unsupported = ["specdiff", *sys.argv[1:]], self._campaign.unsupported
            self._folder.begin(self._engine.describe_run(command, self._search, unsupported))
        announce(self._engine)
        try:
            self._search_and_shrink(done)
        except KeyboardInterrupt:
            self._report_failures(shrink=False)
            return self._stopped("interrupted")
        except OSError as error:  # Such as a full disk, on which no failure can be saved either.
            print(*map(describe_result, self._failures[:1]), sep="\n")
            return self._stopped(f"stopped by {error}")
        self._summarise()
        has_cases = any(plan.modes for plan in self._campaign.plans)
        if self._search.share and has_cases and self._campaign.size == 0:
            print("every case of the search went to another shard")
            return Exit.CLEAN
        code = exit_after(self._tally, self._campaign.asked)
        return code or (Exit.NOT_TESTED if self._untested() else Exit.CLEAN)

    def _search_and_shrink(self, done: set[tuple[str, str]]) -> None:
        engine = self._engine
        if any(plan.modes for plan in self._campaign.plans):
            engine.start()  # Workers load while the cases are planned.
            engine.start_proving()
        asked = self._campaign.asked
        self._folder.amend(asked=asked, untested=self._campaign.untested(), unfinished=True)
        for name, why in engine.unfixed.items() if engine.target.fixed else ():
            print(f"not fixed: {name}: {why}", flush=True)
        self._search_with_progress(done)
        if not self._failures:
            report_good_news(engine, {mode for modes in asked.values() for mode in modes})
        self._report_failures(shrink=True)
        self._folder.amend(untested=self._untested())
        self._folder.finish()

    def _untested(self) -> list[str]:
        return [*self._campaign.untested(ran=True), *self._campaign.unmet_names()]

    def _stopped(self, how: str) -> Exit:
        self._summarise()
        print(f"{how}; add --resume to the same --out to finish the run")
        code = exit_after(self._tally, self._campaign.asked)
        return code or (Exit.NOT_TESTED if self._untested() else Exit.USAGE)

    def _search_with_progress(self, done: set[tuple[str, str]]) -> None:
        progress = SearchProgress(self._step, len(done))
        with progress.shown():
            for result in self._campaign.results(done, self._seconds):
                self._count(result)
                self._folder.append(result)
                progress.done, progress.tally = progress.done + 1, str(self._tally)
                # Counting the cases would draw them all, while the workers wait.
                if not progress.total and (self._search.cases or self._campaign.is_drawn):
                    progress.total = self._campaign.size

    def _step(self) -> str:
        return self._campaign.step or ("searching" if self._seconds else "starting workers")

    def _count(self, result: Result) -> None:
        self._tally.add(result)
        self._campaign.count(result)
        self._seconds = max(self._seconds, result.at)
        if result.events:
            self._events[result.case.algorithm].update(result.events)
            self._deepest |= Counter({result.case.algorithm: result.case.most_steps})
        if result.verdict == "pass" and result.case.has_real_models and result.message:
            self._notes_on_pairs[result.case.model, result.case.draft] = result.message
        if result.failed:
            self._failures.append(result)
        elif result.verdict not in ("pass", "known"):
            self._explained.setdefault((result.backend, result.cause or result.message), result)
        if result.known_issue and self._search.parts:
            self._known.append(Job(result.backend, result.case))
        if result.verdict != "known" or result.confirmed:
            self._pairs |= {(result.backend, pair) for pair in pairs_in(result.case)}

    def _report_failures(self, *, shrink: bool) -> None:
        if self._failures and shrink:
            first = min(result.at for result in self._failures)
            print(f"first failure after {first:.1f} s of search; shrinking", flush=True)
        for finding in report_findings(self._engine, self._failures, self._folder, shrink=shrink):
            reported = set(map(id, finding.members))
            self._failures = [result for result in self._failures if id(result) not in reported]

    def _summarise(self) -> None:
        unsupported = [r for r in self._explained.values() if r.verdict == "unsupported"]
        folded = [] if self._verbose else unsupported[LISTED_REFUSALS:]
        for result in (result for result in self._explained.values() if result not in folded):
            print(f"\n{describe_result(result)}")
        print()
        Console(file=verbatim(sys.stdout)).print(self._table())
        engine = self._engine
        known, unconfirmed = self._tally.known(), self._tally.known(confirmed=False)
        met = [issue for issue in engine.ledger if issue.id in known]
        listed = met if self._verbose else worst_first(met)[:LISTED_ISSUES]
        listed += [i for i in met if i.id in unconfirmed and i not in listed]
        _print_waivers(engine, self._tally, listed)
        if left_out := _left_out(len(met) - len(listed), len(folded)):
            print(f"{left_out}; -v lists them, and `specdiff report` has each known issue")
        for line in self._notes_on_pairs.values():
            print(line)
        for plan in self._campaign.plans:
            if not plan.is_drawn and plan.modes and not self._search.share:
                print(f"not reached on {plan.backend.name}: the end of the cases that cover pairs")
                continue
            name, opening = plan.backend.name, self._campaign.opening_of(plan)
            reachable = set().union(*map(pairs_in, opening))
            if missed := sorted(pair for pair in reachable if (name, pair) not in self._pairs):
                examples = "; ".join(" with ".join(pair) for pair in missed[:LISTED_PAIRS])
                share = f"{len(missed)} of {len(reachable)} pairs"
                print(f"not reached on {name}: {share} ({examples})")
        if (compiler := self._campaign.compiler) and compiler.count:
            waited = self._campaign.seconds_compiling
            print(f"{compiler.count} kernels were not cached; cases waited {waited:.0f} s for them")
        if why := self._campaign.why_short_of_the_limit:
            print(f"not reached: the context limit; {why}")
        for algorithm, events in sorted(self._events.items()) if self._verbose else ():
            print(describe_events(algorithm, events, self._deepest[algorithm]))
        for gap in (*self._tally.gaps(self._campaign.asked), *self._untested()):
            print(printable(f"{NOT_TESTED}: {gap}"))
        print(f"{self._tally} in {self._seconds:.1f} s: {engine.subject}, {engine.lane}")
        print(f"results: {self._folder.path}")
        if self._search.parts and all(part.modes for part in self._search.parts):
            jobs = [Job(p.backend.name, case) for p in self._campaign.plans for case in p.covering]
            gaps = self._campaign.untested(ran=True)
            print(*describe_exposure(engine, jobs + self._known, self._search, gaps), sep="\n")

    def _table(self) -> Table:
        cells: dict[tuple[str, str], str] = {}
        for plan in self._campaign.plans:
            cells |= {(mode.value, plan.backend.name): summary.NOT_RUN for mode in plan.modes}
            cells |= {(case.mode.value, plan.backend.name): "unsupported" for case in plan.refused}
        cells = summary.cell_texts(cells, self._tally, self._tally.gaps(self._campaign.asked))
        backends = list(dict.fromkeys(backend for _, backend in cells))
        table = Table(f"{self._engine.lane.kernels} kernels", *backends)
        for mode in sorted({mode for mode, _ in cells}, key=list[str](Mode).index):
            row = (cells.get((mode, backend), "-") for backend in backends)
            table.add_row(mode, *(Text(cell, summary.style_of(cell)) for cell in row))
        return table
