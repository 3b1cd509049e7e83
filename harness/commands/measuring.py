"""`mutate` and `benchmark`, which measure specdiff itself."""

from pathlib import Path
from typing import Annotated

import typer

from specdiff.harness.benchmark import benchmark as run_benchmark
from specdiff.harness.changes.session import backends_to_survey
from specdiff.harness.commands.options import (
    Device,
    GPUClass,
    Ledgers,
    NoReuse,
    SGLang,
    Timeout,
    Workers,
    option,
    target_of,
    worker_count,
)
from specdiff.harness.engine import Engine
from specdiff.harness.exits import Exit
from specdiff.harness.machine import choose_lane
from specdiff.harness.session import announce
from specdiff.harness.settings import (
    Search,
    parse_modes,
    parse_where,
    require_positive,
    split_names,
)
from specdiff.reports.replay import DEFAULT_TIMEOUT


def mutate(
    context: typer.Context,
    places: Annotated[
        list[str] | None, typer.Argument(metavar="[FUNCTION|LINE]...", show_default=False)
    ] = None,
    backend: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Default: fa3; with --changed, all.")
    ] = None,
    file: Annotated[Path | None, option("file", "PATH")] = None,
    changed: Annotated[
        str | None,
        typer.Option(metavar="BASE", help="The functions changed since this commit, in any file."),
    ] = None,
    mutants: Annotated[int | None, option("mutants", "N")] = None,
    tries: Annotated[int | None, option("tries", "N")] = None,
    mode: Annotated[list[str] | None, option("mode", "A,B")] = None,
    where: Annotated[list[str] | None, option("where", "CONDITIONS")] = None,
    seed: Annotated[int, option("seed", "N")] = 0,
    cases: Annotated[int | None, option("cases", "N")] = None,
    workers: Workers = None,
    ledgers: Ledgers = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Folder for mutants.json.")
    ] = None,
    sglang: SGLang = None,
    device: Device = "auto",
    gpu_class: GPUClass = None,
    no_reuse: NoReuse = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
) -> Exit:
    """Make small wrong versions of a backend, and list those that the search does not catch."""
    from specdiff.harness.mutation.session import Choice, mutation_session  # coverage loads slowly

    require_positive("--mutants", mutants)
    require_positive("--tries", tries)
    usual = backends_to_survey(choose_lane(device, gpu_class)[0]) if changed else ("fa3",)
    search = Search(
        backends=split_names(backend) or usual,
        modes=parse_modes(mode),
        where=parse_where(where),
        seed=seed,
        cases=cases,
    )
    choice = Choice(file, tuple(places or ()), changed, mutants)
    target = target_of(context).having(search.modes)
    with Engine(target, search.backends, worker_count(workers)) as engine:
        return mutation_session(engine, search, choice, tries, out)


def benchmark(
    context: typer.Context,
    backend: Annotated[str, typer.Option(metavar="NAME", help="One backend.")] = "fa3",
    seconds: Annotated[float, typer.Option(metavar="S", help="For each timing.")] = 2,
    sglang: SGLang = None,
    device: Device = "auto",
    gpu_class: GPUClass = None,
) -> Exit:
    """Time warm cases beside SGLang's own test kit, and show where the time goes."""
    require_positive("--seconds", seconds)
    with Engine(target_of(context), [backend]) as engine:
        announce(engine)
        for line in run_benchmark(engine, backend, seconds):
            print(line, flush=True)
    return Exit.CLEAN
