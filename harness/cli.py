"""The `specdiff` command."""

import os
import signal
import sys
import traceback
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from specdiff.cases.errors import UsageError
from specdiff.cases.files import convert, load_case
from specdiff.cases.patches import load_revert, revert_names
from specdiff.cases.server_args import read_deployment
from specdiff.cases.where import Where
from specdiff.harness.bisect import bisect_case, releases_between
from specdiff.harness.doctor import diagnose
from specdiff.harness.engine import Engine
from specdiff.harness.narrate import (
    describe_check,
    describe_checks,
    describe_result,
    describe_revert,
)
from specdiff.harness.revert_check import SEARCH_SECONDS, check_reverts
from specdiff.harness.session import Exit, Session, announce, default_out, exit_code
from specdiff.harness.settings import (
    DEFAULT_TIMEOUT,
    HELP,
    Search,
    Target,
    parse_modes,
    require_positive,
    split_names,
)
from specdiff.reports.store import RunFolder

MAX_DEFAULT_WORKERS = 8

app = typer.Typer(
    help="Differential tests for SGLang's speculative-decoding attention backends.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _option(name: str, metavar: str | None = None) -> Any:
    flag = "--" + name.replace("_", "-")
    return typer.Option(flag, help=HELP[name], metavar=metavar, show_default=False)


Backends = Annotated[list[str] | None, _option("backend", "A,B")]
SGLang = Annotated[str | None, _option("sglang", "RELEASE|PATH")]
Device = Annotated[str, _option("device", "DEVICE")]
GPUClass = Annotated[str | None, _option("gpu_class", "LABEL")]
Revert = Annotated[str | None, _option("revert_pr", "N")]
KeepGuards = Annotated[bool, _option("keep_guards")]
Patches = Annotated[list[str] | None, _option("patch", "FILE")]
NoKnown = Annotated[bool, _option("no_known")]
Ledgers = Annotated[list[str] | None, _option("known", "FILE")]
Workers = Annotated[
    int | None, typer.Option("-n", "--workers", help="Default: one a core, up to 8.")
]
CaseFile = Annotated[Path, typer.Argument(metavar="CASE.json", show_default=False)]
Timeout = Annotated[float, _option("timeout", "S")]


def _target(context: typer.Context) -> Target:
    """From the command's parameters that bear a Target field's name."""
    given = {name: value for name, value in context.params.items() if value is not None}
    return msgspec.convert(given, Target)


def _worker_count(asked_for: int | None) -> int:
    require_positive("-n", asked_for)
    return asked_for or min(len(os.sched_getaffinity(0)), MAX_DEFAULT_WORKERS)


@app.command()
def run(
    context: typer.Context,
    backend: Backends = None,
    mode: Annotated[list[str] | None, _option("mode", "A,B")] = None,
    where: Annotated[list[str] | None, _option("where", "CONDITIONS")] = None,
    server_args: Annotated[str | None, _option("server_args", "COMMAND")] = None,
    model: Annotated[str | None, _option("model", "PRESET")] = None,
    model_config: Annotated[Path | None, _option("model_config", "FILE")] = None,
    seed: Annotated[int, _option("seed", "N")] = 0,
    cases: Annotated[int | None, _option("cases", "N")] = None,
    seconds: Annotated[float | None, _option("seconds", "S")] = None,
    workers: Workers = None,
    exit_first: Annotated[
        bool, typer.Option("-x", "--exitfirst", help="Stop at the first failure.")
    ] = False,
    no_known: NoKnown = False,
    ledgers: Ledgers = None,
    out: Annotated[Path | None, _option("out", "DIR")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Finish the run in --out, with its own options.")
    ] = False,
    sglang: SGLang = None,
    device: Device = "auto",
    gpu_class: GPUClass = None,
    revert_pr: Revert = None,
    keep_guards: KeepGuards = False,
    patches: Patches = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
) -> Exit:
    """Search for cases on which a backend differs from the reference."""
    folder = RunFolder(out or default_out())
    target = _target(context)
    search = Search(
        backends=split_names(backend),
        modes=parse_modes(mode),
        where=str(Where.parse(",".join(where or ()))),
        seed=seed,
        cases=cases,
        seconds=seconds,
        exit_first=exit_first,
    )
    if server_args is not None or model or model_config:
        search = search.around(read_deployment(server_args, model, model_config))
        print(f"searching {', '.join(search.modes) or 'all modes'} where {search.where}")
    if resume:
        if out is None:
            raise UsageError("--resume needs the folder of the run; add --out DIR")
        target, search = _stored_options(folder)
    else:
        folder.require_unused()
    with Engine(target, search.backends, _worker_count(workers)) as engine:
        return Session(engine, search, folder).run(resume=resume)


def _stored_options(folder: RunFolder) -> tuple[Target, Search]:
    stored = folder.run()
    target = convert(folder.path, stored.options.get("target"), Target)
    # A run stays on the lane that it began on.
    device = "cuda" if stored.kernels == "real" else "cpu"
    search = convert(folder.path, stored.options.get("search"), Search)
    return msgspec.structs.replace(target, device=device), search


@app.command()
def replay(
    context: typer.Context,
    case_file: CaseFile,
    backend: Backends = None,
    sanitize: Annotated[bool, _option("sanitize")] = False,
    no_known: NoKnown = False,
    ledgers: Ledgers = None,
    sglang: SGLang = None,
    device: Device = "auto",
    gpu_class: GPUClass = None,
    revert_pr: Revert = None,
    keep_guards: KeepGuards = False,
    patches: Patches = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
) -> Exit:
    """Run one stored case, on the backend that its file names unless --backend is given."""
    stored = load_case(case_file)
    backends = split_names(backend) or split_names([stored.backend or ""])
    with Engine(_target(context), backends) as engine:
        announce(engine)
        results = [engine.check(name, stored.case) for name in engine.backends]
    print(*map(describe_result, results), sep="\n")
    return exit_code([result.verdict for result in results])


@app.command()
def reverts(
    context: typer.Context,
    names: Annotated[list[str] | None, typer.Argument(metavar="[N]...", show_default=False)] = None,
    check: Annotated[bool, _option("check")] = False,
    search: Annotated[bool, _option("search")] = False,
    seconds: Annotated[float, _option("seconds", "S")] = SEARCH_SECONDS,
    seeds: Annotated[int, _option("seeds", "N")] = 1,
    workers: Workers = None,
    out: Annotated[Path | None, _option("out", "DIR")] = None,
    sglang: SGLang = None,
    device: Device = "auto",
    timeout: Timeout = DEFAULT_TIMEOUT,
) -> Exit:
    """List the historical fixes that can be reverted, or prove that they still can."""
    chosen = {name: load_revert(name) for name in names or revert_names()}
    if not (check or search):
        print(*(describe_revert(name, revert) for name, revert in chosen.items()), sep="\n")
        return Exit.CLEAN
    require_positive("--seeds", seeds)
    blind = Search(seconds=seconds, exit_first=True) if search else None
    checks = []
    for done in check_reverts(chosen, _target(context), _worker_count(workers), blind, seeds):
        checks.append(done)
        print(describe_check(done), flush=True)
    print(describe_checks(checks))
    if out:
        RunFolder(out).save_revert_checks(checks)
    return exit_code([done.verdict for done in checks])


@app.command()
def bisect(
    context: typer.Context,
    case_file: CaseFile,
    first: Annotated[str | None, _option("from", "RELEASE")] = None,
    last: Annotated[str | None, _option("to", "RELEASE")] = None,
    backend: Annotated[
        str | None, typer.Option(help="Default: the one that the file names.")
    ] = None,
    device: Device = "auto",
    gpu_class: GPUClass = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
) -> Exit:
    """Name the release in which a case began or ceased to fail."""
    stored = load_case(case_file)
    if not (name := backend or stored.backend):
        raise UsageError(f"{case_file} names no backend; add --backend")
    target = msgspec.structs.replace(_target(context), revert_pr="0")
    return bisect_case(stored.case, name, target, releases_between(first, last))


@app.command()
def doctor(
    context: typer.Context,
    sglang: SGLang = None,
    device: Device = "auto",
    gpu_class: GPUClass = None,
) -> Exit:
    """Show what is installed, what can run here, and why the rest cannot."""
    print(*diagnose(_target(context)), sep="\n")
    return Exit.CLEAN


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A cancelled job is a Ctrl-C.
    try:
        code = app(standalone_mode=False)
        sys.exit(Exit.USAGE if code == 128 + signal.SIGINT else code)
    except (UsageError, OSError) as error:
        print(f"specdiff: {' '.join(str(error).splitlines())}", file=sys.stderr)
        sys.exit(Exit.USAGE)
    except Exception as error:
        # Typer's own usage errors, whose class lives in click or in typer by version.
        if format_message := getattr(error, "format_message", None):
            message = format_message()
            is_help = message.startswith("Usage:")
            print(
                message if is_help else f"specdiff: {message.rstrip('.')}; see --help",
                file=sys.stderr,
            )
            sys.exit(Exit.USAGE)
        traceback.print_exc()
        sys.exit(Exit.ERROR)
