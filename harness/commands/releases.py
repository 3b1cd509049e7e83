"""`reverts` and `bisect`."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from specdiff.cases.errors import UsageError
from specdiff.cases.files import load_case
from specdiff.cases.patches import load_revert, revert_names
from specdiff.harness.bisect import bisect_case, releases_between
from specdiff.harness.commands.options import (
    CaseFile,
    Device,
    GPUClass,
    NoReuse,
    SGLang,
    Timeout,
    Workers,
    option,
    target_of,
    worker_count,
)
from specdiff.harness.exits import Exit, exit_code
from specdiff.harness.narrate import (
    describe_check,
    describe_checks,
    describe_revert,
)
from specdiff.harness.revert_check import SEARCH_SECONDS, check_reverts
from specdiff.harness.settings import (
    Search,
    require_positive,
)
from specdiff.reports.replay import DEFAULT_TIMEOUT
from specdiff.reports.store import RunFolder


def reverts(
    context: typer.Context,
    names: Annotated[list[str] | None, typer.Argument(metavar="[N]...", show_default=False)] = None,
    check: Annotated[bool, option("check")] = False,
    search: Annotated[bool, option("search")] = False,
    seconds: Annotated[float, option("seconds", "S")] = SEARCH_SECONDS,
    seeds: Annotated[int, option("seeds", "N")] = 1,
    workers: Workers = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Folder for reverts.json.")
    ] = None,
    sglang: SGLang = None,
    device: Device = "auto",
    no_reuse: NoReuse = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
) -> Exit:
    """List the historical fixes that can be reverted, or prove that they still can."""
    numbers = [name.lstrip("#") for name in names or revert_names()]
    chosen = {name: load_revert(name) for name in numbers}
    if not (check or search):
        if out:
            raise UsageError("only a check can be stored in --out; add --check")
        print(*(describe_revert(name, revert) for name, revert in chosen.items()), sep="\n")
        return Exit.CLEAN
    require_positive("--seeds", seeds)
    blind = Search(seconds=seconds, exit_first=True) if search else None
    if out:
        RunFolder(out).reserve("reverts.json")
    checks = []
    for done in check_reverts(chosen, target_of(context), worker_count(workers), blind, seeds):
        checks.append(done)
        print(describe_check(done), flush=True)
    print(describe_checks(checks))
    if out:
        RunFolder(out).save_revert_checks(checks)
    return exit_code([done.verdict for done in checks])


def bisect(
    context: typer.Context,
    case_file: CaseFile,
    first: Annotated[str | None, option("from", "RELEASE")] = None,
    last: Annotated[str | None, option("to", "RELEASE")] = None,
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
    target = msgspec.structs.replace(target_of(context), revert_pr="0")
    return bisect_case(stored.case, name, target, releases_between(first, last))
