"""Carries out `specdiff mutate`: picks the mutants, tries them and prints the result."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
from rich.console import Console
from rich.progress import track

from specdiff.cases.choices import SeededChooser
from specdiff.cases.errors import UsageError, unknown
from specdiff.cases.models.records import DEFAULT
from specdiff.cases.serving.parts import Part
from specdiff.ci.changes import changed_lines, changed_paths
from specdiff.harness.commands.exits import Exit
from specdiff.harness.commands.search_run import announce
from specdiff.harness.environment.model_classes import MODELS
from specdiff.harness.environment.patching.edit import span_of
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.narrate import describe_mutation, describe_result, describe_survivor
from specdiff.harness.studies.changes.families import families_running
from specdiff.harness.studies.changes.lines import lines_to_run
from specdiff.harness.studies.changes.reach import LineReach
from specdiff.harness.studies.mutation.mutants import Mutant, Placed, functions_in, mutants_of
from specdiff.harness.studies.mutation.trial import Baseline
from specdiff.reference.modes import Mode
from specdiff.reports.options import Search
from specdiff.reports.records import MutantCheck, Mutation
from specdiff.reports.store import RunFolder
from specdiff.reports.terminal import verbatim

TRIES_ALONE = 4  # without --tries, before a mutant shares its runs with the other survivors


@dataclass(frozen=True)
class Choice:
    """Which mutants to try. Empty fields narrow nothing."""

    files: tuple[Path, ...]
    places: tuple[str, ...]
    changed_since: str | None
    sample: int | None


def run_mutants(
    engine: Engine, search: Search, choice: Choice, tries: int | None, out: Path | None
) -> Exit:
    reach = _changes(engine, choice)
    files = [*map(Path, reach.files)] if reach else _files(engine, choice.files)
    sources = {file: engine.sources.get(str(file)) or file.read_text("utf-8") for file in files}
    _require_places(sources, choice.places)
    chosen = [(file, m) for file in files for m in _mutants(file, sources[file], choice)]
    if not chosen:
        print(f"nothing to mutate there in {', '.join(f.name for f in files) or 'the change'}")
        return Exit.NOT_TESTED
    if out:
        RunFolder(out).reserve("mutants.json")
    announce(engine)
    console = Console(file=verbatim(sys.stderr))
    tracked = partial(track, console=console, transient=True, disable=not console.is_terminal)
    engine.start()
    search = search if reach else _on_their_families(search, files, engine)
    baseline = Baseline(engine, search, files, reach)
    searched = tracked(baseline.results(), "searching", baseline.size)
    verdicts = Counter(result.verdict for result in searched)
    print("unmutated:", ", ".join(f"{n} {verdict}" for verdict, n in verdicts.most_common()))
    for result in baseline.unexplained[:1]:
        print(describe_result(result))

    executed = [(file, mutant) for file, mutant in chosen if baseline.cases_for(file, mutant)]
    drawn = SeededChooser(search.seed).shuffled(range(len(executed)))[: choice.sample]
    run = engine.describe_run(["specdiff", *sys.argv[1:]], search)
    mutation = Mutation(
        run=msgspec.structs.replace(run, unfinished=False),
        coverage=baseline.coverage(),
        unexecuted=len(chosen) - len(executed),
        mutants=[],
    )
    checks: dict[Placed, MutantCheck] = {}
    sample = [executed[index] for index in sorted(drawn)]
    for placed, check in _checks(baseline, tracked(sample, "mutating"), sources, tries):
        checks[placed] = check
        mutation.mutants[:] = checks.values()
        if out:
            RunFolder(out).save_mutation(mutation)
    for check in (check for check in mutation.mutants if not check.caught_by):
        print(describe_survivor(check))
    print(describe_mutation(mutation))
    if not mutation.mutants:
        return Exit.NOT_TESTED
    return Exit.CLEAN if all(check.caught_by for check in mutation.mutants) else Exit.FAILED


def _checks(
    baseline: Baseline, sample: Iterable[Placed], sources: dict[Path, str], tries: int | None
) -> Iterator[tuple[Placed, MutantCheck]]:
    """A later check of a mutant replaces the earlier one."""
    survivors: dict[Placed, MutantCheck] = {}
    for file, mutant in sample:
        check = baseline.try_mutant(file, sources[file], mutant, tries or TRIES_ALONE)
        if not (check.caught_by or tries):
            survivors[file, mutant] = check
        yield (file, mutant), check
    for placed, failure in baseline.try_together(list(survivors), sources):
        by, check = failure.oracle or failure.verdict, survivors.pop(placed)
        yield placed, msgspec.structs.replace(check, caught_by=by, case_id=failure.case_id)
    for placed, check in survivors.items():
        cases = max(check.cases, len(baseline.cases_for(*placed)))
        yield placed, msgspec.structs.replace(check, cases=cases)


def _on_their_families(search: Search, files: list[Path], engine: Engine) -> Search:
    """Only real classes run the files of `srt/models`, and only a few of them each file."""
    names, root = list(map(str, files)), engine.own.root
    if not (root and all(f"/{MODELS}/" in name for name in names)):
        return search
    parts = [Part(one, one, DEFAULT, (Mode.MODEL,)) for one in families_running(names, root)]
    return search.around(parts, ["no family that specdiff plays runs these files"])


def _changes(engine: Engine, choice: Choice) -> LineReach | None:
    """The changed lines: of --file, else of every file of the checkout."""
    if not (base := choice.changed_since):
        return None
    only = [str(file) for file in _files(engine, choice.files)] if choice.files else []
    if not (only or engine.sglang):
        return None
    folder = Path(only[0]).parent if only or not engine.sglang else engine.sglang.root
    lines = lines_to_run(folder, base, changed_paths(folder, base))
    lines = [line for line in lines if not only or line.file in only]
    return LineReach(lines) if lines or not only else None


def _found(given: Path, package: Path) -> Path:
    found = [p for p in (given, package / given) if p.suffix == ".py" and p.is_file()]
    if not found:
        raise UsageError(f"--file {given} is no Python file, here or in {package}; check it")
    return found[0].resolve()


def _files(engine: Engine, given: tuple[Path, ...]) -> list[Path]:
    package = engine.sglang.root / "sglang" if engine.sglang else Path()
    if given:
        return list(dict.fromkeys(_found(file, package) for file in given))
    backends = [part for b in map(engine.backend, engine.backends) for part in b.phases or (b,)]
    for backend in backends:
        if not (package / backend.source).is_file():
            raise UsageError(f"specdiff knows no source file for {backend.name}; add --file PATH")
    return list(dict.fromkeys((package / backend.source).resolve() for backend in backends))


def _require_places(sources: dict[Path, str], places: tuple[str, ...]) -> None:
    names: set[str] = set()
    for file, source in sources.items():
        try:
            names |= {part for name, _ in functions_in(source) for part in (name, *name.split("."))}
        except SyntaxError as error:
            raise UsageError(f"{file} is not Python: {error}; mend it first") from error
    for place in places:
        if not place.isdecimal() and place not in names:
            raise unknown("function", place, sorted(name for name in names if "." not in name))


def _mutants(file: Path, source: str, choice: Choice) -> list[Mutant]:
    touched = changed_lines(file, choice.changed_since) if choice.changed_since else None
    return [
        mutant
        for name, function in functions_in(source)
        if touched is None or touched.intersection(span_of(function))
        for mutant in mutants_of(name, function)
        if not choice.places
        or {name, *name.split("."), str(mutant.node.lineno)}.intersection(choice.places)
    ]
