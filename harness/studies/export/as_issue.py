"""Writes a bug report with the sections of SGLang's template."""

from pathlib import Path

import msgspec

from specdiff.cases.errors import UsageError
from specdiff.cases.files import FORMAT, CaseFile
from specdiff.harness.environment.machine import package_versions
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.export.as_diff import write_diff
from specdiff.harness.studies.export.as_test import try_test, why_no_test, why_not_on, write_test
from specdiff.harness.studies.export.templates import render
from specdiff.harness.studies.subjects import Subject
from specdiff.harness.studies.witness.staging import Unstaged, stage


def write_issue(engine: Engine, subject: Subject) -> str:
    """Runs the case first, so that the symptom is one that this tree has."""
    issue, lane = subject.issue, engine.lane
    symptom = ""
    if not issue or issue.can_show_on(lane.architecture, lane.kernels):
        result = engine.check(subject.backend, subject.case)
        if not result.failed:
            raise UsageError(
                f"{subject.name} is no failure on {engine.subject}: its case's verdict is"
                f" {result.verdict}; give the options of its replay line"
            )
        symptom = f"{result.oracle}: {result.message}"
    test = tried = diff = command = ""
    if not (why_no_test(subject) or why_not_on(engine)):
        test = write_test(subject, lane.architecture)
        try:
            tried = try_test(engine, subject, test)
        except UsageError:
            test = ""
    if issue and issue.fix_variants() and not engine.sources:
        diff = write_diff(engine, subject)
    try:
        command = stage(subject.backend, subject.case).launch_command(Path("out", subject.name))
    except Unstaged:
        command = ""
    return render(
        "issue.md.jinja",
        subject=subject,
        issue=issue,
        symptom=symptom,
        lane=lane,
        under_test=engine.described,
        versions=package_versions(),
        case_file=msgspec.json.encode(CaseFile(FORMAT, subject.case, subject.backend)).decode(),
        replay=engine.replay_command(Path("case.json")),
        test=test,
        tried=tried,
        diff=diff,
        command="" if engine.target.fixed else command,
    )
