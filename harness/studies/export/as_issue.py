"""Writes a bug report with the sections of SGLang's template."""

from pathlib import Path

import msgspec

from specdiff.cases.files import FORMAT, CaseFile
from specdiff.harness.environment.machine import package_versions
from specdiff.harness.search.diagnosis import diagnose
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.export.as_diff import write_diff
from specdiff.harness.studies.export.as_test import export_test, failure_of
from specdiff.harness.studies.export.templates import render
from specdiff.harness.studies.export.titles import title_of
from specdiff.harness.studies.subjects import Subject
from specdiff.harness.studies.witness.staging import Unstaged, stage
from specdiff.reports.diagnosis import describe_diagnosis


def write_issue(engine: Engine, subject: Subject) -> str:
    """Runs the case first, so that the symptom is one that this tree has."""
    issue, lane = subject.issue, engine.lane
    symptom = diff = ""
    if failure := failure_of(engine, subject):
        lines = describe_diagnosis(diagnose(engine, failure).result.diagnosis)
        symptom = "\n".join([f"{failure.oracle}: {failure.message}", *lines])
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
        title=title_of(subject, failure),
        test=export_test(engine, subject, failure),
        diff=diff,
        command="" if engine.target.fixed else command,
    )
