"""The commands `mutate` and `benchmark`, which measure specdiff itself."""

from pathlib import Path

import msgspec
import typer

from specdiff.cases.errors import unknown
from specdiff.harness.commands.changed_run import backends_to_survey
from specdiff.harness.commands.exits import Exit
from specdiff.harness.commands.options import LANE, WORKERS, option, taking, worker_count
from specdiff.harness.commands.search_run import announce
from specdiff.harness.environment.machine import choose_lane
from specdiff.harness.environment.sglang_source import with_release_for
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.benchmark import benchmark as run_benchmark
from specdiff.harness.studies.figures.rows import ROWS, WALL_SECONDS
from specdiff.harness.studies.figures.table import take_figures
from specdiff.reports.options import Search, Target, option_words, require_positive, split_names
from specdiff.reports.store import default_out

_FILE_HELP = "Also relative to sglang/. May be repeated. Default: the backend's."
_ROWS_HELP = f"Only these whole runs: {', '.join(ROWS)}."
_STOP_HELP = f"Interrupts each command of the loop rows. Default: {WALL_SECONDS}."


@taking("modes", "where", "seed", "cases", "ledgers", *LANE, "no_reuse", "timeout")
def mutate(
    target: Target,
    search: Search,
    places: list[str] | None = typer.Argument(None, metavar="[FUNCTION|LINE]..."),
    backend: list[str] | None = option("--backend A,B", "Default: fa3; with --changed, all."),
    file: list[Path] | None = option("--file PATH", _FILE_HELP),
    changed: str | None = option("--changed BASE", "Every function changed since this commit."),
    mutants: int | None = option("--mutants N", "A seeded sample. Default: all."),
    tries: int | None = option("--tries N", "Cases per mutant. Default: all that run its line."),
    workers: int | None = WORKERS,
    out: Path | None = option("--out DIR", "Folder for mutants.json."),
) -> Exit:
    """Make small wrong versions of a backend, and list those that the search does not catch."""
    from specdiff.harness.commands.mutation_run import Choice, run_mutants  # coverage loads slowly

    require_positive("--mutants", mutants)
    require_positive("--tries", tries)
    lane = choose_lane(target.device, target.gpu_class)[0]
    usual = backends_to_survey(lane) if changed else ("fa3",)
    search = msgspec.structs.replace(search, backends=split_names(backend) or usual)
    choice = Choice(tuple(file or ()), tuple(places or ()), changed, mutants)
    target = with_release_for(target, search.modes)
    with Engine(target, search.backends, worker_count(workers)) as engine:
        return run_mutants(engine, search, choice, tries, out)


@taking(*LANE, "out")
def benchmark(
    target: Target,
    out: Path | None,
    backend: str = option("--backend NAME", "Default: fa3.", default="fa3"),
    seconds: float = option("--seconds S", "For each timing. Default: 2.", default=2),
    against: str | None = option("--against COMMIT|DIR", "Time whole runs, beside that specdiff."),
    rows: list[str] | None = option("--rows A,B", _ROWS_HELP),
    stop_after: int = option("--stop-after S", _STOP_HELP, default=WALL_SECONDS),
) -> Exit:
    """Time warm cases beside SGLang's own test kit, or whole runs beside another specdiff."""
    require_positive("--seconds", seconds)
    require_positive("--stop-after", stop_after)
    for name in set(split_names(rows)).difference(ROWS):
        raise unknown("row", name, ROWS)
    with Engine(target, [backend], worker_count(None) if against or rows else 1) as engine:
        announce(engine)
        lines = run_benchmark(engine, backend, seconds)
        if against or rows:
            root = str(engine.sglang.root) if engine.sglang else target.sglang
            words = option_words(msgspec.to_builtins(msgspec.structs.replace(target, sglang=root)))
            chosen = set(split_names(rows) or ROWS)
            chosen |= {"cold"} if "cached" in chosen else set()  # It fills the cache.
            names = [name for name in ROWS if name in chosen]
            options = list(map("=".join, words))
            out = out or default_out()
            lines = iter([take_figures(names, against, engine, options, out, stop_after)])
        for line in lines:
            print(line, flush=True)
    return Exit.CLEAN
