"""The commands `witness` and `export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from specdiff.cases.errors import UsageError, unknown
from specdiff.cases.known import BUILT_IN_LEDGER
from specdiff.cases.ledger_edit import store_witness
from specdiff.harness.commands.exits import Exit
from specdiff.harness.commands.options import CODE, option, taking, worker_count
from specdiff.harness.environment.checkouts import LEDGER_NAME, own_files
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.export.as_diff import write_diff
from specdiff.harness.studies.export.as_issue import write_issue
from specdiff.harness.studies.export.as_test import export_test, failure_of
from specdiff.harness.studies.subjects import find_subject
from specdiff.harness.studies.witness.trial import Trial, plan_trial, run_trials
from specdiff.reports.options import Target
from specdiff.reports.store import default_out
from specdiff.reports.terminal import verbatim

SUBJECT = "FAILURE.json|ISSUE"
FORMS = ("test", "issue", "diff")


@taking(*CODE, "base", "timeout")
def witness(
    target: Target,
    words: Annotated[list[str], typer.Argument(metavar=f"{SUBJECT}...", show_default=False)],
    backend: str | None = option("--backend NAME", "Default: the file's, or the issue's first."),
    store: bool = option("--store", "Write each issue's answer into its ledger."),
    workers: int | None = option(
        "-n/--workers N", "Servers at once. Default: one a core, up to 8."
    ),
    out: Path | None = option("--out DIR", "Folder for the models, replies and logs."),
) -> Exit:
    """Show a failure on a real server, beside the fixed tree or the nearest right setting."""
    folder, at_once = (out or default_out()).absolute(), worker_count(workers, most=8)
    with Engine(target, ["fa3"], at_once // 2 or 1) as engine:
        assert engine.sglang
        subjects = {s.name: s for s in (find_subject(engine, word, backend) for word in words)}
        for subject in subjects.values():
            if store and (engine.sources or not subject.issue or subject.name != subject.issue.id):
                raise UsageError("--store is for issues named by their ids, and takes no patches")
            if (folder / subject.name).exists():
                raise UsageError(f"{folder / subject.name} exists; choose another --out")
        trials = [plan_trial(engine, one, folder / one.name) for one in subjects.values()]
        ledgers = [BUILT_IN_LEDGER, *own_files(engine.sglang.root, LEDGER_NAME)]
        ledgers += map(Path, target.ledgers)
        if engine.lane.real and (
            count := sum(len(trial.due()) for trial in trials if trial.staging)
        ):
            print(f"starting {count} servers of {engine.subject}; logs: {folder}", file=sys.stderr)
        for trial in run_trials(engine, trials, at_once):
            print(_describe(trial, engine), flush=True)
            if store and (found := trial.witnessed) and (issue := trial.subject.issue):
                if issue.witness and issue.witness.model and not trial.tested:
                    print("  not stored: the ledger has what a server showed")
                else:
                    print(f"  stored in {store_witness(ledgers, issue.id, found)}")
    if any(trial.witnessed and trial.witnessed.answer == "seen" for trial in trials):
        return Exit.FAILED
    return Exit.CLEAN if all(trial.tested for trial in trials) else Exit.NOT_TESTED


def _describe(trial: Trial, engine: Engine) -> str:
    if found := trial.witnessed:
        head = ": ".join(filter(None, (found.answer, found.effect, found.detail)))
    else:
        head = "not run: a real server needs a GPU with SGLang's kernels, and this run has none"
    lines = [f"{trial.subject.name}: {head}"]
    if not trial.staging:
        return lines[0]
    names = {"subject": "under test", "fixed": "fixed tree", "nearest": trial.nearest}
    lines += [f"  {names[role]}: {measured}" for role, measured in trial.measured.items()]
    lines.append(f"  a tiny {trial.staging.models}: {trial.staging.launch_command(trial.folder)}")
    if trial.subject.is_race:
        lines.append("  that command stalls no stream")
    if trial.servers["subject"][0].sources:
        lines.append("  that command applies no revert, patch or fix")
    return "\n".join(lines)


@taking(*CODE, "base", "timeout")
def export(
    target: Target,
    word: Annotated[str, typer.Argument(metavar=SUBJECT, show_default=False)],
    form: str | None = option(f"--as {'|'.join(FORMS)}", "A test, a bug report, or the fix."),
    backend: str | None = option("--backend NAME", "Default: the file's, or the issue's first."),
) -> Exit:
    """Print a failure as a test for SGLang or as a bug report, or its fix as a diff."""
    if form not in FORMS:
        raise unknown("--as", form, FORMS) if form else UsageError("add --as test, issue or diff")
    with Engine(target, ["fa3"]) as lookup:
        subject, lane = find_subject(lookup, word, backend), lookup.lane
        if form == "diff":
            if lookup.sources:
                raise UsageError("a diff is for the files on disk; drop --revert-pr and --patch")
            # `git apply` needs the files' own bytes.
            stream = sys.stdout if sys.stdout.isatty() else verbatim(sys.stdout)
            stream.write(write_diff(lookup, subject))
            if subject.issue and subject.issue.fix_is == "proof":
                print("this patch proves the cause; it is not ready to merge", file=sys.stderr)
            return Exit.CLEAN
    # A CPU takes the code paths that the issue needs.
    needed = subject.issue.architectures if subject.issue else ()
    if needed and lane.architecture not in needed and not (lane.real or target.gpu_class):
        target = replace(target, gpu_class=needed[0])
    with Engine(
        replace(target, no_known=True, fixed=subject.fixed or target.fixed), [subject.backend]
    ) as engine:
        if form == "issue":
            sys.stdout.write(write_issue(engine, subject))
        else:
            test = export_test(engine, subject, failure_of(engine, subject))
            print(f"{test.tried}; it needs {test.needs}", file=sys.stderr)
            sys.stdout.write(test.text)
    return Exit.CLEAN
