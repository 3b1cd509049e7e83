"""The commands `suite` and `rerun`."""

import dataclasses
import sys
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from specdiff.cases.errors import UsageError
from specdiff.ci import registry, replies
from specdiff.ci.comments import Job
from specdiff.ci.gpu_classes import CPU, class_named, serving
from specdiff.harness.commands import ci_runs
from specdiff.harness.commands.changed_run import Change
from specdiff.harness.commands.exits import Exit
from specdiff.harness.commands.options import CODE, WORKERS, option, taking, worker_count
from specdiff.harness.environment.machine import choose_lane, local_class
from specdiff.harness.search.engine import Engine
from specdiff.reports.options import Search, Target
from specdiff.reports.store import RunFolder, default_out, find_runs
from specdiff.reports.tally import NOT_TESTED, Gap, Kind

CONCERNS = "speculation, attention, caches or scheduling"
DRY_RUN = option("--dry-run", "Print the plan, and run nothing.")
MATRIX = option("--matrix", "Print the plan as a GitHub Actions job matrix.")
CLASSES = option("--classes A,B", "For --matrix: the GPU classes that have runners. Default: all.")
ROOT = option("--registered DIR", "The tests. Default: specdiff's own.")


def _root(given: Path | None) -> Path:
    root = (given or registry.BUILT_IN).resolve()
    if not registry.files_in(root):
        raise UsageError(f"{root} holds no test_*.py; check --registered")
    return root


def _require_a_matrix(classes: str | None, *, matrix: bool) -> None:
    if classes is not None and not matrix:
        raise UsageError("--classes is for --matrix; to run one class, use --gpu-class")


@taking("stage", "groups", "shard", "backends", "seed", "out", *CODE)
def suite(
    target: Target,
    search: Search,
    stage: str | None,
    groups: tuple[str, ...],
    shard: str | None,
    out: Path | None,
    changed: str | None = option("--changed BASE", "Test what changed since leaving this commit."),
    seconds: float | None = option("--seconds S", "For the search of --changed. Default: 90."),
    corpus: Path | None = option("--corpus DIR", "With --changed: start from `explore`'s cases."),
    require_all_lines: bool = option("--require-all-lines", "Exit 5 if a changed line never ran."),
    dry_run: bool = DRY_RUN,
    matrix: bool = MATRIX,
    classes: str | None = CLASSES,
    registered: Path | None = ROOT,
    workers: int | None = WORKERS,
) -> int:
    """Run the registered tests of a GPU class: by default this machine's, for a pull request."""
    root, backends, gpu_class = _root(registered), search.backends, target.gpu_class
    files = registry.files_in(root)
    registry.require_stage(files, stage)
    stage = stage or (None if groups else registry.PULL_REQUEST)
    if groups:
        files = sorted({file for name in groups for file in registry.group_files(root, name)})
    if matrix and shard:
        raise UsageError("--matrix makes its own shards; leave out --shard")
    _require_a_matrix(classes, matrix=matrix)
    if not changed and (seconds is not None or require_all_lines):
        raise UsageError("--seconds and --require-all-lines are for a change; add --changed BASE")
    if corpus and not changed:
        raise UsageError("--corpus is for a change; add --changed BASE")
    checkout, patched = Path(target.sglang or ".").expanduser(), target.patches or target.revert
    change = Change(checkout, changed, patched=bool(patched), corpus=corpus) if changed else None
    if matrix:
        if change:
            files = [] if change.is_unrelated else change.files_among(files, root)
        every = registry.in_stage(files, stage)
        wanted = [r for r in every if not gpu_class or class_named(gpu_class).can_run(r.gpu_class)]
        served = (
            dataclasses.replace(r, gpu_class=c)
            for r in wanted
            if (c := serving(r.gpu_class, classes))
        )
        jobs = replies.shards_for(list(dict.fromkeys(served)))
        if change and change.has_lines and not jobs:  # Its search needs a job all the same.
            searcher = class_named(gpu_class or CPU.label)
            jobs = [(serving(searcher, classes) or searcher, "1/1")]
        print(replies.matrix(jobs))
        return Exit.CLEAN
    if change and change.is_unrelated:
        print(f"no code changed since {changed} concerns {CONCERNS}, so nothing was run")
        return Exit.CLEAN
    if gpu_class and dry_run:  # A plan needs no such GPU here.
        local = class_named(gpu_class)
    else:
        local = local_class(target.device, gpu_class)
    target = replace(target, gpu_class=local.label)
    folder, searched = out or default_out(), Exit.CLEAN
    index, shards = registry.read_shard(shard)
    if change:
        target = replace(target, sglang=str(change.checkout), base=changed, only_new=True)
    if not dry_run:
        RunFolder(folder).require_unused()
    if change and not dry_run and index == 1:
        search = replace(search, seconds=seconds, exit_first=True)
        searched = change.search(target, search, worker_count(workers), folder, require_all_lines)
        if searched not in (Exit.CLEAN, Exit.NOT_TESTED):
            print(f"the registered tests were not run\nresults: {folder}")
            return searched
    if change:
        # The other shards have measured nothing, and all must share out the same files.
        asked_for = bool(groups or registered or stage != registry.PULL_REQUEST)
        files = change.files_among(files, root, by_path=shards > 1, searched_too=asked_for)
        backends = backends or change.affected(by_path=shards > 1).backends
    chosen = registry.shard(registry.select(files, local, stage), shard)
    to_check = backends or target.revert_pr or target.patches or target.ledgers or target.sglang
    if not dry_run and chosen:
        Engine(target, backends)  # It checks the options, in one line where pytest takes three.
    elif to_check and not changed:
        Engine(replace(target, device="cpu"), backends)
    count = f"{len(chosen)} file{'' if len(chosen) == 1 else 's'}"
    print(f"{local.label}: {count}, about {registry.total_seconds(chosen):.0f} s")
    if not registry.select(files, local, stage) and (others := registry.in_stage(files, stage)):
        label = others[0].gpu_class.label
        print(f"these files are for other classes; try --gpu-class {label}", file=sys.stderr)
    for r in chosen:
        print(f"  {r.file.relative_to(root)}  # {r.stage}, {r.seconds:g} s", flush=True)
    if dry_run:
        return Exit.CLEAN
    code: int = Exit.CLEAN if change and (change.line_report or not files) else Exit.NOT_TESTED
    if chosen:
        options = [f"--out={folder}", f"-n{worker_count(workers)}", f"--seed={search.seed}"]
        options += [f"--backend={name}" for name in backends]
        code = ci_runs.run_pytest(root, [str(r.file) for r in chosen], target, options)
    if change and change.line_report:
        print(change.line_report)
    unmet = _unmet(search.backends, folder) if shards == 1 and not (code or searched) else []
    for name in unmet:
        print(f"{NOT_TESTED}: {name}: it was asked for, and no case of it was judged")
    if folder.exists():
        print(f"results: {folder}")
    return code or (Exit.NOT_TESTED if unmet else searched)


def _unmet(backends: tuple[str, ...], out: Path) -> list[str]:
    """Those of the named backends that no judged case in the folder ran on."""
    runs = find_runs([out]) if backends and out.exists() else []
    judged = {row.backend for run in runs for row in run.rows() if Kind.of(row).tested}
    return [name for name in backends if name not in judged]


@taking("out", *CODE, "base", "only_new")
def rerun(
    target: Target,
    out: Path | None,
    comment: Annotated[str, typer.Argument(metavar="COMMENT", show_default=False)],
    runs: list[Path] | None = option("--run DIR", "A run with failures or case ids. Repeatable."),
    dry_run: bool = DRY_RUN,
    matrix: bool = MATRIX,
    classes: str | None = CLASSES,
    registered: Path | None = ROOT,
    workers: int | None = WORKERS,
) -> Exit:
    """Obey a /rerun-group, /rerun-test or /rerun-failed-ci comment, and print the reply."""
    root, gpu_class = _root(registered), target.gpu_class
    _require_a_matrix(classes, matrix=matrix)
    try:
        earlier = [run for run in find_runs(runs or ()) if run.has_run]
        plan = ci_runs.plan_comment(comment, root, earlier)
    except UsageError as error:
        if not matrix:  # Whoever wrote the comment reads only the reply.
            print(replies.error_line("".join(comment.split()[:1]), str(error)))
        raise
    errors = [replies.error_line(*error) for error in plan.errors]
    blocks = plan.by_class()
    if gpu_class:
        blocks = {c: jobs for c, jobs in blocks.items() if class_named(gpu_class).can_run(c)}
    if matrix:
        served = dict.fromkeys(filter(None, (serving(c, classes) for c in blocks)))
        print(replies.matrix((c, "1/1") for c in served))
        unserved = [replies.unserved_line(c, blocks[c]) for c in blocks if not serving(c, classes)]
        sys.stderr.writelines(f"{line}\n" for line in (*unserved, *errors))
        return Exit.USAGE if errors else Exit.CLEAN
    local = None if dry_run else local_class(target.device, gpu_class)
    outcomes: dict[Job, str] = {}
    tested, gaps = "", list[Gap]()
    if local and (own := [job for c in blocks if local.can_run(c) for job in blocks[c]]):
        folder = RunFolder(out or default_out())
        folder.require_unused()
        target = replace(target, gpu_class=local.label)
        target = ci_runs.on_base_of(earlier, target)
        outcomes = ci_runs.run_jobs(own, root, target, worker_count(workers), folder)
        tested, gaps = ci_runs.describe_stored(folder)
        print(f"results: {folder.path}", file=sys.stderr)
    elif local and blocks:
        label = next(iter(blocks)).label
        print(f"to emulate a block here, add --gpu-class {label} --device cpu", file=sys.stderr)
    texts = []
    for c, jobs in blocks.items():
        if jobs[0] in outcomes:
            note = f"ran {choose_lane(target.device, gpu_class)[0]}"
            texts.append(replies.block(c, jobs, note, {job: outcomes[job] for job in jobs}))
        else:
            note = "planned" if dry_run else "not run on this machine"
            texts.append(replies.block(c, jobs, note))
    texts += [replies.footer(tested, map(str, gaps))] if tested else []
    print("\n\n".join([*texts, *errors]) or "There is nothing to rerun.")
    if replies.FAILED in outcomes.values():
        return Exit.FAILED
    if errors:
        return Exit.USAGE
    passed = replies.summed_up(outcomes.values()) == replies.PASSED and not gaps
    return Exit.CLEAN if dry_run or passed else Exit.NOT_TESTED
