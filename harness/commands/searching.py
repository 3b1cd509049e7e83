"""`run`, `replay` and `doctor`."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from specdiff.cases.errors import UsageError
from specdiff.cases.files import convert, load_case
from specdiff.cases.server_args import read_deployment
from specdiff.harness.commands.options import (
    Backends,
    Base,
    CaseFile,
    Device,
    Fixed,
    GPUClass,
    KeepGuards,
    Ledgers,
    NoKnown,
    NoReuse,
    Out,
    Patches,
    Revert,
    SGLang,
    Timeout,
    Workers,
    option,
    target_of,
    worker_count,
)
from specdiff.harness.doctor import diagnose
from specdiff.harness.engine import Engine
from specdiff.harness.exits import Exit, exit_after
from specdiff.harness.narrate import (
    describe_result,
)
from specdiff.harness.session import Session, announce, default_out
from specdiff.harness.settings import (
    Search,
    Target,
    parse_modes,
    parse_where,
    split_names,
)
from specdiff.harness.sglang_source import DEFAULT_RELEASE, locate_sglang
from specdiff.reports.records import Run
from specdiff.reports.replay import DEFAULT_TIMEOUT
from specdiff.reports.store import RunFolder
from specdiff.reports.tally import Tally


def run(
    context: typer.Context,
    backend: Backends = None,
    mode: Annotated[list[str] | None, option("mode", "A,B")] = None,
    where: Annotated[list[str] | None, option("where", "CONDITIONS")] = None,
    server_args: Annotated[str | None, option("server_args", "COMMAND")] = None,
    model: Annotated[str | None, option("model", "PRESET")] = None,
    model_config: Annotated[Path | None, option("model_config", "FILE")] = None,
    seed: Annotated[int, option("seed", "N")] = 0,
    cases: Annotated[int | None, option("cases", "N")] = None,
    seconds: Annotated[float | None, option("seconds", "S")] = None,
    workers: Workers = None,
    exit_first: Annotated[
        bool, typer.Option("-x", "--exitfirst", help="Stop at the first failure.")
    ] = False,
    no_known: NoKnown = False,
    ledgers: Ledgers = None,
    out: Out = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Finish the run in --out, with its own options.")
    ] = False,
    sglang: SGLang = None,
    device: Device = "auto",
    gpu_class: GPUClass = None,
    revert_pr: Revert = None,
    keep_guards: KeepGuards = False,
    patches: Patches = None,
    no_reuse: NoReuse = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    fixed: Fixed = False,
    base: Base = None,
) -> Exit:
    """Search for cases on which a backend differs from the reference."""
    folder = RunFolder(out or default_out())
    target = target_of(context)
    search = Search(
        backends=split_names(backend),
        modes=parse_modes(mode),
        where=parse_where(where),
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
        target = target.having(search.modes)
    with Engine(target, search.backends, worker_count(workers)) as engine:
        if not resume and target.sglang != sglang:
            engine.notices.append(f"SGLang {DEFAULT_RELEASE} lacks one of the modes asked for")
        return Session(engine, search, folder).run(resume=resume)


def _stored_options(folder: RunFolder) -> tuple[Target, Search]:
    stored = folder.run()
    target = convert(folder.path, stored.options.get("target"), Target)
    # A run stays on the lane that it began on.
    device = "cuda" if stored.kernels == "real" else "cpu"
    search = convert(folder.path, stored.options.get("search"), Search)
    return msgspec.structs.replace(
        target, device=device, sglang=_same_sglang(stored, target)
    ), search


def _same_sglang(stored: Run, target: Target) -> str | None:
    """What --sglang must be for a run to go on with the code that it began with."""
    if not (version := stored.versions.get("sglang")):
        return target.sglang
    found = locate_sglang(target.sglang)
    if target.sglang is None and found.version != version and not found.commit:
        return version  # The default has moved on.
    if stored.commit not in ("", found.commit):
        raise UsageError(
            f"this run tested {stored.commit}, and the checkout is now at {found.commit};"
            " go back to that commit, or start a new run"
        )
    return target.sglang


def replay(
    context: typer.Context,
    case_file: CaseFile,
    backend: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Default: the one that the file names.")
    ] = None,
    sanitize: Annotated[bool, option("sanitize")] = False,
    no_known: NoKnown = False,
    ledgers: Ledgers = None,
    sglang: SGLang = None,
    device: Device = "auto",
    gpu_class: GPUClass = None,
    revert_pr: Revert = None,
    keep_guards: KeepGuards = False,
    patches: Patches = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    fixed: Fixed = False,
    base: Base = None,
) -> Exit:
    """Run one stored case, on the backend that its file names unless --backend is given."""
    stored = load_case(case_file)
    backends = split_names(backend) or split_names([stored.backend or ""])
    with Engine(target_of(context).having([stored.case.mode]), backends) as engine:
        announce(engine)
        results = [engine.check(name, stored.case) for name in engine.backends]
    print(*map(describe_result, results), sep="\n")
    return exit_after(Tally(results), {})


def doctor(
    context: typer.Context,
    sglang: SGLang = None,
    device: Device = "auto",
    gpu_class: GPUClass = None,
) -> Exit:
    """Show what is installed, what can run here, and why the rest cannot."""
    print(*diagnose(target_of(context)), sep="\n")
    return Exit.CLEAN
