"""What the `specdiff` fixture gives to a test."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import msgspec
import pytest

from specdiff.cases.case import Case
from specdiff.cases.markdown import printable
from specdiff.harness.backends.registry import DEFAULT_BACKENDS
from specdiff.harness.environment.sglang_source import with_release_for
from specdiff.harness.plugin.selection import require_real_kernels
from specdiff.harness.plugin.skips import not_applicable
from specdiff.harness.search.campaign import Campaign, ImpossibleSearch
from specdiff.harness.search.diagnosis import debug, diagnose
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.narrate import describe_finding, describe_result
from specdiff.harness.search.shrink import Finding, findings
from specdiff.reports.options import Search, Target, parse_modes, read_record
from specdiff.reports.records import NO_OCCASION, Result
from specdiff.reports.store import RunFolder, default_out
from specdiff.reports.tally import NOT_TESTED, Tally


class Suite:
    """Runs a test's searches and cases. pytest's options narrow them, or change their budget."""

    def __init__(
        self,
        options: dict[str, Any],
        run_id: str = "",
        *,
        on_console: bool = False,
        uncaptured: Callable[[], AbstractContextManager[object]] | None = None,
    ) -> None:
        """`on_console` is for -s. `uncaptured` is for --pdb, and lends a debugger the terminal."""
        self._search = read_record(Search, options)
        require_real_kernels(options)
        target = with_release_for(read_record(Target, options), self._search.modes)
        self.engine = Engine(target, self._search.backends, shared_by=run_id)
        self._engines = dict.fromkeys(self.engine.backends, self.engine)
        self._on_older_releases: dict[tuple[str, str | None], Engine] = {}
        # What the running test did. The plugin takes it after each one.
        self.tally, self.untested, self.news = Tally(), list[str](), list[str]()
        self.engine.on_console, self._uncaptured, self._debugged = on_console, uncaptured, False
        self._inherited_causes: set[str] = set()
        self._folder = RunFolder(Path(options["out"])) if options["out"] else None

    def begin(self, command: list[str]) -> None:
        """Checks the options and starts the run's folder. Called once, however many workers run."""
        if self._search.where:
            Campaign(self.engine, self._search)  # An impossible condition is bad usage.
        if self._folder:
            self._folder.begin(self.engine.describe_run(command, self._search))

    def engine_with(self, backends: Iterable[str], **changes: object) -> Engine:
        """Another engine on the same SGLang and lane, for instance with other patches."""
        return self.engine.variant(backends, **changes)

    def take_debugged(self) -> bool:
        """Whether a debugger has been opened since the last call."""
        debugged, self._debugged = self._debugged, False
        return debugged

    def close(self) -> None:
        for engine in (*self._engines.values(), *self._on_older_releases.values()):
            engine.close()

    def select(self, backend: str, mode: str) -> Engine:
        """The engine for a backend. Skips the test if pytest's options leave it or the mode out."""
        if backend not in self._engines:
            if backend in self.engine.not_installed:
                pytest.skip(f"{backend}'s kernels are missing")
            other = self.engine_with([backend]) if backend not in DEFAULT_BACKENDS else None
            if other is None or self._search.backends:
                not_applicable(f"{backend} is not selected")
            self._engines[backend] = other
        if self._search.modes and parse_modes([mode])[0] not in self._search.modes:
            not_applicable(f"{mode} is not selected")
        engine = self._engines[backend]
        if engine.target.only_new and not (engine.sglang or engine.sources):
            not_applicable(f"no change to SGLang can affect {backend}")
        release = with_release_for(engine.target, parse_modes([mode])).sglang
        # Patches are written for one release.
        if release == engine.target.sglang or engine.sources:
            return engine
        self.news.append(f"{mode} runs on SGLang {release}, the last release that has it")
        if (backend, release) not in self._on_older_releases:
            same = (e for (_, other), e in self._on_older_releases.items() if other == release)
            lender = next(same, engine)
            self._on_older_releases[backend, release] = lender.variant([backend], sglang=release)
        return self._on_older_releases[backend, release]

    def check(self, backend: str, case: Case) -> Result:
        """Runs one case and returns its result, whatever the verdict."""
        engine = self.select(backend, case.mode)
        (result,) = self.record([engine.check(backend, case)])
        self.skip_if_inherited(engine, result)
        if self._uncaptured and result.failed:
            found = diagnose(engine, result).result
            self._debug(engine, found, describe_result(found))
        return result

    def assert_passes(
        self, backend: str, case: Case, *, or_is_refused: bool = False, **options: object
    ) -> None:
        """Fails the test unless the case passes. No known issue excuses it.

        With `or_is_refused`, SGLang may raise NotImplementedError. `options` are pytest's own, by
        their names in Python, such as `gpu_class`.
        """
        __tracebackhide__ = True
        lane = self.engine.lane
        if (
            lane.real
            and (wanted := options.pop("gpu_class", lane.architecture)) != lane.architecture
        ):
            not_applicable(f"it is for a {wanted} GPU")
        with self.select(backend, case.mode).variant([backend], no_known=True, **options) as engine:
            result = engine.check(backend, case)
            refused = or_is_refused and result.cause.startswith("NotImplementedError")
            if refused or result.cause == NO_OCCASION:  # The latter has passed every oracle.
                result = msgspec.structs.replace(
                    result, verdict="pass", oracle=None, known_issue=None
                )
            self.record([result])
            if result.failed:
                found, log, trace = diagnose(engine, result)
                pytest.fail(self._saved(engine, Finding(found, [found], log, trace)), pytrace=False)
            if result.verdict != "pass":
                pytest.fail(describe_result(result), pytrace=False)

    def skip_if_inherited(self, engine: Engine, result: Result) -> None:
        """Under --only-new, skips the test if its case fails on the base too."""
        if result.verdict == "inherited":
            self._show_inherited(engine, [result])
            not_applicable("its case fails on the base too")

    def search(
        self,
        backend: str,
        mode: str,
        *,
        where: str = "",
        if_emulated: str = "",
        few_kernels: bool = False,
        cases: int = 20,
    ) -> list[Result]:
        """Searches one backend and mode. Fails the test with shrunk cases; skips it if none runs.

        It is also skipped if something was not tested, and pytest then exits 5.
        `if_emulated` keeps slow cases from a CPU, and `few_kernels` slow compiles from a GPU.
        Neither holds if pytest's options set a budget or --where.
        """
        __tracebackhide__ = True
        engine, given = self.select(backend, mode), self._search
        if not (given.cases or given.seconds or given.where):
            if_real = engine.backend(backend).few_kernels if few_kernels else ""
            where += f",{if_real if engine.lane.real else if_emulated}"
        search = msgspec.structs.replace(
            given,
            backends=(backend,),
            modes=parse_modes([mode]),
            where=",".join(filter(None, (where, given.where))),
            cases=given.cases or (None if given.seconds else cases),
        )
        try:
            campaign = Campaign(engine, search)
        except ImpossibleSearch as error:
            if not given.where:
                raise
            not_applicable(str(error))
        results = self.record(campaign.results())
        for result in results:
            campaign.count(result)
        self._show_inherited(engine, results)
        problems = self._describe_failures(engine, [result for result in results if result.failed])
        problems += [describe_result(r) for r in results if r.verdict == "error"][:1]
        if problems:
            pytest.fail("\n\n".join(problems), pytrace=False)
        if gaps := [*Tally(results).gaps(campaign.asked), *campaign.untested(ran=True)]:
            self.untested += map(str, gaps)
            pytest.skip(f"{NOT_TESTED}: {gaps[0]}")
        if all(result.verdict == "unsupported" for result in results):
            not_applicable(f"unsupported: {results[0].message}")
        return results

    def describe(self, engine: Engine, result: Result) -> str:
        """Stores a result of `engine` that a test objects to, and shrinks it if it failed."""
        self.record([result])
        shrunk = self._describe_failures(engine, [result] if result.failed else [])
        return "".join(shrunk) or describe_result(result)

    def record(self, results: Iterable[Result]) -> list[Result]:
        """Counts and stores results that a test got from an engine of its own."""
        kept = []
        for result in results:
            if self._folder:
                self._folder.append(result)
            self.tally.add(result)
            kept.append(result)
        return kept

    def _show_inherited(self, engine: Engine, results: list[Result]) -> None:
        """Adds one shrunk case of each cause that the base has too to the summary."""
        inherited = (result for result in results if result.verdict == "inherited")
        unseen = [result for result in inherited if result.cause not in self._inherited_causes]
        self._inherited_causes |= {result.cause for result in unseen}
        for finding in findings(engine, unseen):
            if finding.smallest.failed:  # Shrinking has led to a case that the base passes.
                self.record([finding.smallest])
                pytest.fail(self._saved(engine, finding), pytrace=False)
            self.news.append(self._saved(engine, finding))

    def _describe_failures(self, engine: Engine, failures: list[Result]) -> list[str]:
        return [self._saved(engine, finding) for finding in findings(engine, failures)]

    def _saved(self, engine: Engine, finding: Finding) -> str:
        """Saves the finding's smallest case, and describes it."""
        folder, smallest = self._folder or RunFolder(default_out()), finding.smallest
        saved = folder.save_failure(smallest, finding.log, finding.trace)
        text = describe_finding(finding, engine.replay_command(saved, fixed=smallest.fixed))
        self._debug(engine, smallest, text)
        return text

    def _debug(self, engine: Engine, result: Result, text: str) -> None:
        if self._uncaptured and result.failed:
            self._debugged = True
            with self._uncaptured():
                print(f"\n{printable(text)}", flush=True)
                debug(engine, result)
