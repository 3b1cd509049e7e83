"""Identifies specdiff's own code, for the keys of what is cached."""

from functools import cache
from pathlib import Path

from specdiff import cases, harness, reference
from specdiff.harness.environment.machine import package_versions
from specdiff.harness.environment.sglang_source import content_of


@cache
def own_content() -> tuple[object, ...]:
    packages = (Path(package.__path__[0]) for package in (harness, reference, cases))
    return (package_versions(), *map(content_of, packages))
