"""`specdiff suite` and `specdiff rerun`: runs what was picked, through pytest or the engine."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from specdiff.cases.errors import UsageError
from specdiff.cases.files import CaseFile
from specdiff.ci import replies
from specdiff.ci.comments import CaseJob, Job, Plan, TestJob, plan_groups, plan_tests, read_comment
from specdiff.ci.gpu_classes import CPU, Architecture, GPUClass, class_named, class_with
from specdiff.ci.registry import node_of
from specdiff.harness.commands.exits import Exit
from specdiff.harness.environment.sglang_source import locate_sglang, with_release_for
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.narrate import describe_result
from specdiff.reports.options import Search, Target, option_words
from specdiff.reports.records import Result, Run
from specdiff.reports.store import RunFolder
from specdiff.reports.tally import Gap, Tally


def run_pytest(
    root: Path, nodes: Sequence[str], target: Target, options: Sequence[str], *, quiet: bool = False
) -> int:
    flags = option_words(msgspec.to_builtins(target))
    words = [f"{flag}={value}" if value else flag for flag, value in flags]
    if target.only_new:
        words.append("--only-new")
    command = [sys.executable, "-m", "pytest", "--import-mode=importlib", "--dist=loadgroup"]
    command += [f"--rootdir={root}", "-p", "no:cacheprovider", *words, *options, *nodes]
    return subprocess.run(command, stdout=sys.stderr if quiet else None).returncode


def plan_comment(comment: str, root: Path, runs: Sequence[RunFolder]) -> Plan:
    command, names = read_comment(comment)
    if command == "/rerun-group":
        return plan_groups(root, names)
    if command == "/rerun-test":
        return plan_tests(root, names, lambda case_id: _cases_with(case_id, runs))
    if not runs:
        raise UsageError("/rerun-failed-ci needs the run that failed; give it with --run DIR")
    plan = Plan()
    for folder in runs:
        run = folder.run()
        for test in folder.tests():
            if test.outcome in (replies.FAILED, replies.NOT_TESTED):
                own = plan_tests(root, [test.id], lambda _: ())
                plan.errors += own.errors
                plan.jobs += [j for j in own.jobs if _class_of(run).can_run(j.gpu_class)]
        # Shrunk cases stand for the failures that they came from.
        shrunk = [result for result in folder.failures().values() if result.failed]
        failures = shrunk or [r for r in folder.results() if r.failed]
        plan.jobs += [_job_of(run, result) for result in failures]
    return plan


def _cases_with(case_id: str, runs: Sequence[RunFolder]) -> list[CaseJob]:
    jobs = [
        _job_of(folder.run(), result)
        for folder in runs
        for result in (*folder.failures().values(), *folder.results(containing=case_id))
        if result.case_id.startswith(case_id)
    ]
    if len(ids := {job.stored.case.id for job in jobs}) > 1:
        raise UsageError(f"several cases have this id: {', '.join(sorted(ids))}")
    if not jobs:
        raise UsageError("no run that was given has this case; add --run DIR")
    return jobs


def _class_of(run: Run) -> GPUClass:
    named = run.options.get("target", {}).get("gpu_class")
    if named or run.kernels != "real":
        return class_named(named) if named else CPU
    return class_with(Architecture(run.architecture), 1)


def _job_of(run: Run, result: Result) -> CaseJob:
    stored = CaseFile(result.format, result.case, result.backend)
    return CaseJob(_class_of(run), stored, result.fixed)


def on_base_of(earlier: Sequence[RunFolder], target: Target) -> Target:
    """Gives a checkout the earlier runs' base, so that a bug which came back is not waived."""
    targets = (folder.run().options.get("target", {}) for folder in earlier)
    began = next((stored for stored in targets if stored.get("base")), None)
    if began and not target.base and locate_sglang(target.sglang).commit:
        only_new = target.only_new or began.get("only_new", False)
        return msgspec.structs.replace(target, base=began["base"], only_new=only_new)
    return target


def run_jobs(
    jobs: Sequence[Job], root: Path, target: Target, workers: int, folder: RunFolder
) -> dict[Job, str]:
    """Runs the jobs and returns their outcomes. Logs go to stderr, since stdout is the reply."""
    outcomes: dict[Job, str] = {}
    if tests := [job for job in jobs if isinstance(job, TestJob)]:
        nodes = [node_of(str(root / job.path), job.selector) for job in tests]
        options = [f"--out={folder.path}", f"-n{workers}"]
        code = run_pytest(root, nodes, target, options, quiet=True)
        if code not in (Exit.CLEAN, Exit.FAILED, Exit.NOT_TESTED):
            raise UsageError(f"pytest stopped with exit code {code}; see its output above")
        for job in tests:
            node = node_of(job.path, job.selector)
            within = (f"{node}::", f"{node}[")
            own = [t.outcome for t in folder.tests() if t.id == node or t.id.startswith(within)]
            outcomes[job] = replies.summed_up(own)
    if cases := [job for job in jobs if isinstance(job, CaseJob)]:
        target = with_release_for(target, (job.stored.case.mode for job in cases))
        with Engine(target, dict.fromkeys(str(job.stored.backend) for job in cases)) as engine:
            if tests:
                folder.amend(unfinished=True)
            else:
                folder.begin(engine.describe_run(["specdiff", *sys.argv[1:]], Search()))
            for case_job in cases:
                runner = engine.variant(fixed=True) if case_job.fixed else engine
                result = runner.check(str(case_job.stored.backend), case_job.stored.case)
                folder.append(result)
                print(describe_result(result), file=sys.stderr)
                verdict = "pass" if result.confirmed else result.verdict
                outcomes[case_job] = _AS_OUTCOME.get(verdict, replies.FAILED)
            folder.finish()
    return outcomes


_AS_OUTCOME = {
    "pass": replies.PASSED,
    "known": replies.NOT_TESTED,
    "unsupported": replies.SKIPPED,
    "inherited": replies.SKIPPED,
}


def describe_stored(folder: RunFolder) -> tuple[str, list[Gap]]:
    """Returns what a run tested with which results, and its gaps, for a reply."""
    run, tally = folder.run(), Tally(folder.rows())
    return f"{run.sglang}: {tally}", tally.gaps(run.asked)
