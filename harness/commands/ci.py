"""`suite` and `rerun`."""

import sys
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from specdiff.cases.errors import UsageError
from specdiff.ci import registry, replies
from specdiff.ci.comments import Job
from specdiff.ci.gpu_classes import CPU, class_named
from specdiff.ci.gpu_classes import GPUClass as Class
from specdiff.harness.changes.change import Change
from specdiff.harness.commands.options import (
    Backends,
    Base,
    Device,
    Fixed,
    GPUClass,
    KeepGuards,
    Ledgers,
    NoKnown,
    Out,
    Patches,
    Revert,
    SGLang,
    Workers,
    option,
    target_of,
    worker_count,
)
from specdiff.harness.engine import Engine
from specdiff.harness.exits import Exit
from specdiff.harness.machine import choose_lane, local_class
from specdiff.harness.session import default_out
from specdiff.harness.settings import Search, split_names
from specdiff.reports.store import RunFolder, find_runs
from specdiff.reports.tally import Gap

DryRun = Annotated[bool, option("dry_run")]
Matrix = Annotated[bool, option("matrix")]
Root = Annotated[Path | None, option("registered", "DIR")]


def _root(given: Path | None) -> Path:
    root = (given or registry.BUILT_IN).resolve()
    if not registry.files_in(root):
        raise UsageError(f"{root} holds no test_*.py; check --registered")
    return root


def _classes_with_files(files: list[Path], stage: str | None, local: Class) -> list[str]:
    if registry.select(files, local, stage):
        return []
    return [r.gpu_class.label for f in files for r in registry.registrations(f) if r.is_in(stage)]


def suite(
    context: typer.Context,
    gpu_class: GPUClass = None,
    stage: Annotated[str | None, option("stage", "STAGE")] = None,
    group: Annotated[list[str] | None, option("group", "A,B")] = None,
    shard: Annotated[str | None, option("shard", "I/N")] = None,
    changed: Annotated[str | None, option("changed", "BASE")] = None,
    backend: Backends = None,
    seed: Annotated[int, option("seed", "N")] = 0,
    dry_run: DryRun = False,
    matrix: Matrix = False,
    registered: Root = None,
    workers: Workers = None,
    out: Out = None,
    no_known: NoKnown = False,
    ledgers: Ledgers = None,
    sglang: SGLang = None,
    device: Device = "auto",
    revert_pr: Revert = None,
    keep_guards: KeepGuards = False,
    patches: Patches = None,
    fixed: Fixed = False,
    seconds: Annotated[
        float | None, typer.Option(metavar="S", help="For the search of --changed. Default: 90.")
    ] = None,
    require_all_lines: Annotated[bool, option("require_all_lines")] = False,
) -> int:
    """Run the registered tests of a GPU class: by default this machine's, for a pull request."""
    from specdiff.harness.ci_runs import run_pytest  # pytest is slow to import

    root, groups, backends = _root(registered), split_names(group), split_names(backend)
    files = registry.files_in(root)
    registry.require_stage(files, stage)
    stage = stage or (None if groups else registry.PULL_REQUEST)
    if groups:
        files = sorted({file for name in groups for file in registry.group_files(root, name)})
    if matrix and shard:
        raise UsageError("--matrix makes its own shards; leave out --shard")
    if not changed and (seconds is not None or require_all_lines):
        raise UsageError("--seconds and --require-all-lines are for a change; add --changed BASE")
    change = Change(Path(sglang or ".").expanduser(), changed) if changed else None
    if matrix:
        files = change.files_among(files, root) if change else files
        every = [r for file in files for r in registry.registrations(file) if r.is_in(stage)]
        wanted = [r for r in every if not gpu_class or class_named(gpu_class).can_run(r.gpu_class)]
        jobs = replies.shards_for(wanted)
        if change and change.has_lines and not jobs:  # Its search needs a job all the same.
            jobs = [(class_named(gpu_class or CPU.label), "1/1")]
        print(replies.matrix(jobs))
        return Exit.CLEAN
    local = class_named(gpu_class) if gpu_class and dry_run else local_class(device, gpu_class)
    target = msgspec.structs.replace(target_of(context), gpu_class=local.label)
    folder, searched = out or default_out(), Exit.CLEAN
    index, shards = registry.read_shard(shard)
    if change:
        target = msgspec.structs.replace(target, sglang=str(change.checkout), base=changed)
    if not dry_run:
        RunFolder(folder).require_unused()
    if change and not dry_run and index == 1:
        search = Search(backends=backends, seed=seed, seconds=seconds, exit_first=True)
        searched = change.search(target, search, worker_count(workers), folder, require_all_lines)
        if searched not in (Exit.CLEAN, Exit.NOT_TESTED):
            print(f"the registered tests were not run\nresults: {folder}")
            return searched
    if change:
        # The other shards have measured nothing, and all must share out the same files.
        files = change.files_among(files, root, by_path=shards > 1)
        backends = backends or change.affected(by_path=shards > 1).backends
    chosen = registry.shard(registry.select(files, local, stage), shard)
    if not dry_run and chosen:
        Engine(target, backends)  # It checks the options, in one line where pytest takes three.
    elif not changed and (backend or revert_pr or patches or ledgers or sglang):
        Engine(msgspec.structs.replace(target, device="cpu"), backends)
    count = f"{len(chosen)} file{'s' * (len(chosen) != 1)}"
    print(f"{local.label}: {count}, about {registry.total_seconds(chosen):.0f} s")
    if not chosen and (others := _classes_with_files(files, stage, local)):
        print(f"these files are for other classes; try --gpu-class {others[0]}", file=sys.stderr)
    for r in chosen:
        print(f"  {r.file.relative_to(root)}  # {r.stage}, {r.seconds:g} s", flush=True)
    if dry_run:
        return Exit.CLEAN
    code: int = Exit.CLEAN if change and (change.findings or not files) else Exit.NOT_TESTED
    if chosen:
        options = [f"--out={folder}", f"-n{worker_count(workers)}", f"--seed={seed}"]
        options += [f"--backend={name}" for name in backends]
        code = run_pytest(root, [str(r.file) for r in chosen], target, options)
    if change and change.findings:
        print(change.findings)
    if folder.exists():
        print(f"results: {folder}")
    return code or searched


def rerun(
    context: typer.Context,
    comment: Annotated[str, typer.Argument(metavar="COMMENT", show_default=False)],
    runs: Annotated[list[Path] | None, option("run", "DIR")] = None,
    dry_run: DryRun = False,
    matrix: Matrix = False,
    gpu_class: GPUClass = None,
    registered: Root = None,
    workers: Workers = None,
    out: Out = None,
    no_known: NoKnown = False,
    ledgers: Ledgers = None,
    sglang: SGLang = None,
    device: Device = "auto",
    revert_pr: Revert = None,
    keep_guards: KeepGuards = False,
    patches: Patches = None,
    fixed: Fixed = False,
    base: Base = None,
) -> Exit:
    """Obey a /rerun-group, /rerun-test or /rerun-failed-ci comment, and print the reply."""
    # pytest is slow to import.
    from specdiff.harness.ci_runs import describe_stored, on_base_of, plan_comment, run_jobs

    root = _root(registered)
    try:
        earlier = [run for run in find_runs(runs or ()) if run.has_run]
        plan = plan_comment(comment, root, earlier)
    except UsageError as error:
        if not matrix:  # Whoever wrote the comment reads only the reply.
            print(replies.error_line("".join(comment.split()[:1]), str(error)))
        raise
    errors = [replies.error_line(*error) for error in plan.errors]
    blocks: dict[Class, list[Job]] = plan.by_class()
    if gpu_class:
        blocks = {c: jobs for c, jobs in blocks.items() if class_named(gpu_class).can_run(c)}
    if matrix:
        print(replies.matrix((c, "1/1") for c in blocks))
        print(*errors, sep="\n", end="\n" * bool(errors), file=sys.stderr)
        return Exit.USAGE if errors else Exit.CLEAN
    local = None if dry_run else local_class(device, gpu_class)
    outcomes: dict[Job, str] = {}
    tested, gaps = "", list[Gap]()
    if local and (own := [job for c in blocks if local.can_run(c) for job in blocks[c]]):
        folder = RunFolder(out or default_out())
        folder.require_unused()
        target = msgspec.structs.replace(target_of(context), gpu_class=local.label)
        target = on_base_of(earlier, target)
        outcomes = run_jobs(own, root, target, worker_count(workers), folder)
        tested, gaps = describe_stored(folder)
        print(f"results: {folder.path}", file=sys.stderr)
    elif local and blocks:
        label = next(iter(blocks)).label
        print(f"to emulate a block here, add --gpu-class {label} --device cpu", file=sys.stderr)
    texts = [
        replies.block(
            c, jobs, f"ran {choose_lane(device, gpu_class)[0]}", {j: outcomes[j] for j in jobs}
        )
        if jobs[0] in outcomes
        else replies.block(c, jobs, "planned" if dry_run else "not run on this machine")
        for c, jobs in blocks.items()
    ]
    texts += [replies.footer(tested, map(str, gaps))] * bool(tested)
    print("\n\n".join([*texts, *errors]) or "There is nothing to rerun.")
    if replies.FAILED in outcomes.values():
        return Exit.FAILED
    if errors:
        return Exit.USAGE
    passed = replies.summed_up(outcomes.values()) == replies.PASSED and not gaps
    return Exit.CLEAN if dry_run or passed else Exit.NOT_TESTED
