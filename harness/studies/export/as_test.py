"""Writes a finding as a test, in the form that needs least, and tries it."""

from contextlib import suppress
from typing import NamedTuple

from specdiff.cases.errors import UsageError
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.export.on_a_pass import (
    fits_a_pass_test,
    try_pass_test,
    write_pass_test,
)
from specdiff.harness.studies.export.on_an_engine import (
    staging_for,
    tells_bug_from_fix,
    write_engine_test,
)
from specdiff.harness.studies.export.on_the_fixture import write_fixture_test
from specdiff.harness.studies.export.titles import title_of
from specdiff.harness.studies.subjects import Subject, with_remedy
from specdiff.harness.workers.messages import Job
from specdiff.reports.records import Result


class Exported(NamedTuple):
    text: str
    needs: str
    tried: str  # what it did here


def failure_of(engine: Engine, subject: Subject) -> Result | None:
    """Runs the case, which must fail. None if this machine cannot show its bug."""
    issue, lane = subject.issue, engine.lane
    if issue and not issue.can_show_on(lane.architecture, lane.kernels):
        return None
    if not (result := engine.check(subject.backend, subject.case)).failed:
        if issue and issue.intermittent and lane.real:
            return None
        raise UsageError(
            f"{subject.name} is no failure on {engine.subject}: its case's verdict is"
            f" {result.verdict}; give the options of its replay line"
        )
    return result


def export_test(engine: Engine, subject: Subject, failure: Result | None) -> Exported:
    architecture = engine.lane.architecture
    title = title_of(subject, failure)
    untried = (
        f"the test was not tried, since {engine.lane.kernels} kernels do not show this bug here"
    )
    if fits_a_pass_test(engine, subject):
        text = write_pass_test(subject, architecture, title)
        with suppress(UsageError):  # Only specdiff's oracles, graphs or guard bands show the bug.
            tried = try_pass_test(engine, subject, text) if failure else untried
            return Exported(text, "only SGLang and torch", tried)
    if failure and engine.lane.real and (staging := staging_for(subject)):
        text = write_engine_test(subject, staging, architecture, title)
        if tells_bug_from_fix(engine, subject, text):
            tried = "on real kernels, the test fails, and passes with the fix"
            return Exported(text, "only SGLang, torch and transformers", tried)
    tried = _tried_with_the_fix(engine, subject, failure) if failure else untried
    return Exported(write_fixture_test(subject, architecture, title), "specdiff", tried)


def _tried_with_the_fix(engine: Engine, subject: Subject, failure: Result) -> str:
    issue, lane = subject.issue, engine.lane
    tried = f"on {lane.kernels} kernels, the test's case fails ({failure.message.splitlines()[0]})"
    tree = None if engine.target.fixed else engine.base()
    if issue and issue.fix_variants():
        works = issue.fix_works_on in ("", lane.kernels, lane.architecture)
        tree = None
        with suppress(UsageError):  # The fix may not fit this tree.
            tree = with_remedy(engine, issue) if works else None
    if not tree:
        return f"{tried}; there is no fix to try it with"
    after = engine.pool_on(tree).run_one(Job(subject.backend, subject.case))
    if issue and issue.refusal and after.cause.startswith("NotImplementedError"):
        return f"{tried}, and is refused with the fix"
    if after.passed_the_oracles:
        return f"{tried}, and passes with the fix"
    return f"{tried}; without this bug it does not pass either ({after.message.splitlines()[0]})"
