"""Writes any case as a few lines on the `specdiff` fixture."""

import re
from collections.abc import Iterator

import msgspec

from specdiff.cases.case import Case
from specdiff.ci.gpu_classes import Architecture, class_with
from specdiff.harness.studies.export.templates import literal, render
from specdiff.harness.studies.export.titles import as_docstring
from specdiff.harness.studies.subjects import Subject


def write_fixture_test(subject: Subject, architecture: Architecture, title: str) -> str:
    options = {
        "or_is_refused": bool(subject.issue and subject.issue.refusal),
        "fixed": subject.fixed,
        "gpu_class": architecture != Architecture.HOPPER and architecture.value,
    }
    return render(
        "fixture_test.py.jinja",
        title=as_docstring(title),
        runner_config=class_with(architecture, 1).runner_config,
        mode=subject.case.mode.name,
        has_commands=bool(subject.case.commands),
        arguments=_arguments(subject.case),
        name=re.sub("[^a-z0-9]", "_", (subject.name if subject.issue else "case").lower()),
        backend=literal(subject.backend),
        options="".join(f", {name}={literal(value)}" for name, value in options.items() if value),
    )


def _arguments(case: Case) -> Iterator[str]:
    """Its fields that are not at their defaults, with a line for each request."""
    for name in (name for name in msgspec.to_builtins(case) if name != "mode"):
        value = getattr(case, name)
        if name in ("requests", "earlier", "commands") and value[1:]:
            yield from (f"{name}=(", *(f"    {literal(one)}," for one in value), "),")
        else:
            yield f"{name}={literal(value)},"
