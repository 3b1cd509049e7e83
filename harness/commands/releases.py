"""The commands `reverts` and `bisect`."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from specdiff.cases.errors import UsageError
from specdiff.cases.files import load_case
from specdiff.cases.patches import load_revert, revert_names
from specdiff.harness.commands.adding import add_revert
from specdiff.harness.commands.exits import Exit, exit_code
from specdiff.harness.commands.options import WORKERS, CasePath, option, taking, worker_count
from specdiff.harness.faults import REFUSAL
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.narrate import describe_check, describe_checks, describe_revert
from specdiff.harness.studies.bisect import find_change, releases_between
from specdiff.harness.studies.revert_check import SEARCH_SECONDS, check_reverts
from specdiff.harness.workers.process import CannotLoad
from specdiff.reports.options import Search, Target, require_positive
from specdiff.reports.store import RunFolder, default_out

_AIMING = ("backends", "modes", "where", "gpu_class")


@taking("sglang", "device", "no_reuse", "timeout", *_AIMING)
def reverts(
    target: Target,
    search: Search,
    names: Annotated[list[str] | None, typer.Argument(metavar="[N]...", show_default=False)] = None,
    check: bool = option("--check", "Prove that each case fails only with its revert."),
    blind: bool = option("--search", "Also time a search for each, from its backend and mode."),
    add: bool = option("--add", "Add a fix, given in place of N as CHECKOUT COMMIT or as a diff."),
    name: str | None = option("--name N", "For --add. Default: the fix's pull request."),
    seconds: float | None = option("--seconds S", "For each search. Default 60; with --add, 180."),
    seeds: int = option("--seeds N", "Take the median of this many searches.", default=1),
    workers: int | None = WORKERS,
    out: Path | None = option("--out DIR", "Folder for reverts.json, or the added reverse patch."),
    *,
    named: Collection[str],
) -> Exit:
    """List the historical fixes that can be reverted, prove that they still can, or add one."""
    if add:
        if check or blind:
            raise UsageError("--add checks its entry already; drop --check and --search")
        search, folder = replace(search, seconds=seconds), out or default_out()
        return add_revert(target, search, names or [], name, worker_count(workers), folder)
    if name or set(named) & set(_AIMING):
        raise UsageError("--name, --backend, --mode, --where and --gpu-class are only for --add")
    numbers = [name.lstrip("#") for name in names or revert_names()]
    chosen = {name: load_revert(name) for name in numbers}
    if not (check or blind):
        if out:
            raise UsageError("only a check can be stored in --out; add --check")
        print(*(describe_revert(name, revert) for name, revert in chosen.items()), sep="\n")
        return Exit.CLEAN
    require_positive("--seeds", seeds)
    timed = Search(seconds=SEARCH_SECONDS if seconds is None else seconds, exit_first=True)
    if out:
        RunFolder(out).reserve("reverts.json")
    checks = []
    for done in check_reverts(
        chosen, target, worker_count(workers), timed if blind else None, seeds
    ):
        checks.append(done)
        print(describe_check(done), flush=True)
    print(describe_checks(checks))
    if out:
        RunFolder(out).save_revert_checks(checks)
    return exit_code([done.verdict for done in checks])


@taking("device", "gpu_class", "timeout")
def bisect(
    target: Target,
    case_file: CasePath,
    first: str | None = option("--from RELEASE", "Default: the oldest."),
    last: str | None = option("--to RELEASE", "Default: the latest."),
    backend: str | None = option("--backend NAME", "Default: the file's."),
) -> Exit:
    """Name the release in which a case began or ceased to fail."""
    stored = load_case(case_file)
    if not (name := backend or stored.backend):
        raise UsageError(f"{case_file} names no backend; add --backend")
    releases = releases_between(first, last)

    def fails_on(release: str) -> bool | None:
        on_release = replace(target, sglang=release, no_known=True, revert_pr="0")
        with Engine(on_release, [name]) as engine:
            try:
                result = engine.check(name, stored.case)
            except CannotLoad as error:
                print(f"{release:<14}{error}", flush=True)
                return None
        detail = "".join(f": {line}" for line in result.message.strip().splitlines()[:1])
        print(f"{release:<14}{result.verdict} ({result.kernels} kernels){detail}", flush=True)
        # An older release may refuse what a later one serves. That is not the bug that is sought.
        refused = result.oracle == REFUSAL and stored.oracle != REFUSAL
        return None if refused or result.verdict in ("unsupported", "error") else result.failed

    verdicts = find_change(releases, fails_on)
    judged = [release for release in releases if verdicts.get(release) is not None]
    if not judged:
        print("no release could run the case")
        return Exit.NOT_TESTED
    change = next((i for i, r in enumerate(judged) if verdicts[r] != verdicts[judged[0]]), None)
    if change is None:
        state = "fails" if verdicts[judged[0]] else "passes"
        print(f"it {state} on both {judged[0]} and {judged[-1]}; narrow them with --from or --to")
        return Exit.FAILED
    before, after = judged[change - 1 : change + 1]
    suspects = releases[releases.index(before) + 1 : releases.index(after) + 1]
    deed = "fixed" if verdicts[before] else "broke"
    then, now = ("fails", "passes") if verdicts[before] else ("passes", "fails")
    print(f"{' or '.join(suspects)} {deed} it: it {then} on {before} and {now} on {after}")
    return Exit.CLEAN
