"""Says in one line what a finding is."""

import re
import textwrap

from specdiff.cases.markdown import one_line
from specdiff.harness.studies.subjects import Subject
from specdiff.reports.records import Result

# For the causes that say too little alone.
_SYMPTOMS = {
    "leak": "a slot leaks",
    "two owners": "a slot has two owners",
    "evicted in use": "a slot is evicted while in use",
    "row spills": "a request's slots overrun its row of req_to_token",
    "counters": "a step is counted wrongly",
    "late result": "a late result is counted",
    "past the stop token": "tokens are sent past the stop token",
    "never ended": "a request never ends",
    "model calls": "the models are called in a wrong order",
}


def title_of(subject: Subject, failure: Result | None) -> str:
    """Names the algorithm, if the case speculates, and the symptom."""
    case = subject.case
    algorithm = case.algorithm.upper() if case.topk else ""
    if issue := subject.issue:
        named = algorithm.lower() in issue.title.lower()
        return issue.title if named else f"{algorithm}: {issue.title}"
    assert failure
    symptom = _SYMPTOMS.get(failure.cause, failure.cause)
    symptom += " in the recurrent state" if failure.oracle == "state" else ""
    symptom = f"a race, {symptom}" if failure.oracle == "race" else symptom
    where = "" if case.is_history else f" in {case.mode}"
    return f"{f'{algorithm} on ' if algorithm else ''}{subject.backend}{where}: {symptom}"


def class_name_of(subject: Subject) -> str:
    words = subject.issue.id if subject.issue else f"{subject.backend} {subject.case.mode}"
    return re.sub("[^A-Za-z0-9]", "", words.title())


def as_docstring(title: str) -> str:
    quoted = one_line(title).replace("\\", "\\\\").replace('"', '\\"')
    return textwrap.fill(quoted, 94, break_long_words=False)
