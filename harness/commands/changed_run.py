"""The first half of `specdiff suite --changed`: searches a change, and picks its test groups."""

import sys
from pathlib import Path

from specdiff.cases.corpus import Corpus, function_name
from specdiff.cases.errors import UsageError
from specdiff.cases.families import groups_of
from specdiff.ci.changes import EVERYTHING, Affected, affected_by, changed_paths, is_code
from specdiff.harness.backends.builtin import BUILT_IN
from specdiff.harness.backends.record import SGLANG_DRIVER
from specdiff.harness.backends.registry import DEFAULT_BACKENDS
from specdiff.harness.commands.exits import Exit, exit_after
from specdiff.harness.commands.progress import SearchProgress
from specdiff.harness.commands.search_run import (
    announce,
    report_findings,
    report_good_news,
    report_unconfirmed,
)
from specdiff.harness.environment.machine import choose_lane, missing_modules
from specdiff.harness.lane import Lane
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.narrate import describe_result
from specdiff.harness.studies.changes.lines import lines_to_run
from specdiff.harness.studies.changes.reach import LineReach
from specdiff.harness.studies.changes.steering import SteeredSearch
from specdiff.harness.workers.messages import Job
from specdiff.reports.options import Search, Target
from specdiff.reports.records import Changes
from specdiff.reports.store import RunFolder
from specdiff.reports.tally import NOT_TESTED, Tally


def backends_to_survey(lane: Lane, named: tuple[str, ...] = ()) -> tuple[str, ...]:
    """The backends to search: all when emulated; on a GPU, only the named or default ones."""
    own = [backend for backend in BUILT_IN if backend.driver == SGLANG_DRIVER]
    if not lane.real:
        return tuple(backend.name for backend in own)
    wanted = named or DEFAULT_BACKENDS
    return tuple(b.name for b in own if b.name in wanted and not missing_modules(b.needs))


def _search_changes(
    engine: Engine,
    search: Search,
    reach: LineReach,
    first: list[Job],
    folder: RunFolder,
    *,
    require_all: bool,
) -> Exit:
    folder.begin(engine.describe_run(["specdiff", *sys.argv[1:]], search))
    announce(engine)
    print(f"searching for cases that run {len(reach.lines)} changed lines", flush=True)
    if first:
        print(f"the corpus has {len(first)} cases for the changed functions", flush=True)
    results = []
    progress = SearchProgress(lambda: engine.step or "searching")
    with progress.shown():
        for trial in SteeredSearch(engine, search, reach, first, require_all=require_all).trials():
            folder.append(trial.result)
            results.append(trial.result)
            progress.done = len(results)
            progress.tally = f"{len(reach.hits)} of {len(reach.lines)} changed lines ran"
    changes = reach.summary(require_all=require_all)
    folder.amend(changes=changes)
    shown = [result for result in results if result.failed or result.verdict == "inherited"]
    for finding in report_findings(engine, shown, folder):
        if finding.smallest.failed and not any(member.failed for member in finding.members):
            folder.append(finding.smallest)  # Shrinking has led to a case that the base passes.
            results.append(finding.smallest)
    tally, failures = Tally(results), [result for result in results if result.failed]
    for error in [result for result in results if result.verdict == "error"][:1]:
        print(f"\n{describe_result(error)}")
    if not failures:
        report_good_news(engine, {job.case.mode for job in reach.entering})
    report_unconfirmed(engine, tally)
    for gap in tally.gaps({}):
        print(f"{NOT_TESTED}: {gap}")
    print(f"{tally}: {engine.subject}, {engine.lane}", flush=True)
    folder.finish()
    return exit_after(tally, {}) or (Exit.CLEAN if changes.tested else Exit.NOT_TESTED)


def describe_changes(changes: Changes, lane: Lane) -> str:
    lines = [f"not run by any judged case: {path}:{at}" for path, at in changes.unreached_spans]
    if lines and lane.real:
        lines.append("lines of kernels cannot be traced on a GPU; Triton's can with --device cpu")
    lines += [f"{NOT_TESTED}: {what}" for what in changes.untested or ()]
    lines.append(changes.summary if changes.tested else f"{NOT_TESTED}: {changes.summary}")
    return "\n".join(lines)


class Change:
    def __init__(
        self, checkout: Path, base: str, *, patched: bool = False, corpus: Path | None = None
    ) -> None:
        if not checkout.is_dir():
            raise UsageError(f"--changed needs a checkout, and {checkout} is none; check --sglang")
        self.checkout, self._base = checkout, base
        self._patched = patched  # A patch or a revert is in no diff, and may affect anything.
        self._paths = changed_paths(checkout, base)
        self._reach = LineReach(lines_to_run(checkout, base, self._paths))
        functions = {function_name(line.file, line.owner) for line in self._reach.lines}
        entries = Corpus(corpus).running(functions) if corpus else []
        self._first = [Job(entry.backend, entry.case) for entry in entries]
        self.line_report = ""  # which lines ran, once they have been searched for

    @property
    def is_unrelated(self) -> bool:
        """Whether it has no line to run, and changes nothing else that a test depends on."""
        others = (path for path in self._paths if not is_code(path))
        return not (self._patched or self.has_lines or affected_by(others).groups)

    @property
    def has_lines(self) -> bool:
        return bool(self._reach.lines)

    def search(
        self, target: Target, search: Search, workers: int, out: Path, require_all: bool
    ) -> Exit:
        if not self.has_lines:
            return Exit.CLEAN
        lane = choose_lane(target.device, target.gpu_class)[0]
        backends = search.backends or backends_to_survey(lane, affected_by(self._paths).backends)
        folder = RunFolder(out / "changed")
        folder.require_unused()
        with Engine(target, backends, workers) as engine:
            code = _search_changes(
                engine, search, self._reach, self._first, folder, require_all=require_all
            )
        self.line_report = describe_changes(self._reach.summary(require_all=require_all), lane)
        return code

    def affected(self, *, by_path: bool = False, searched_too: bool = True) -> Affected:
        """The affected groups and backends: by the cases that ran a file, else by its path.

        Without `searched_too`, it leaves out the groups for which the search has stood in.
        """
        guessed = affected_by(self._paths)
        if self._patched:
            return guessed | EVERYTHING
        if by_path or not self.line_report:
            return guessed
        # Lines that no trace can show: compiled, deleted, or constants for other files.
        untraced = {line.name for line in self._reach.lines if not line.shown_by}
        affected = affected_by(p for p in self._paths if p in untraced or not p.endswith(".py"))
        for job in self._reach.entering:
            affected |= Affected(groups_of(job.case) if searched_too else (), (job.backend,))
        # These compare stand-ins with kernels, which no case does.
        kernels = ("kernels",) if "kernels" in guessed.groups else ()
        return affected | Affected(kernels, guessed.backends)

    def files_among(
        self, files: list[Path], root: Path, *, by_path: bool = False, searched_too: bool = True
    ) -> list[Path]:
        affected = self.affected(by_path=by_path)
        on = ", ".join(affected.backends) or "every backend"
        touched = f"{', '.join(affected.groups)} on {on}" if affected.groups else "nothing"
        print(f"the changes since {self._base} affect {touched}", file=sys.stderr)
        groups = self.affected(by_path=by_path, searched_too=searched_too).groups
        if left_out := [group for group in affected.groups if group not in groups]:
            how = f"to run them too, add --group {','.join(left_out)}"
            print(f"the search has stood in for their tests; {how}", file=sys.stderr)
        return [f for f in files if any(f.is_relative_to(root / group) for group in groups)]
