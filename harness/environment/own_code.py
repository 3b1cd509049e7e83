"""Identifies specdiff's own code, for the keys of what is cached."""

import hashlib
from functools import cache
from pathlib import Path

from specdiff import cases, harness, reference
from specdiff.harness.environment.machine import package_versions
from specdiff.harness.environment.sglang_source import content_of


@cache
def own_content() -> tuple[object, ...]:
    packages = (Path(package.__path__[0]) for package in (harness, reference, cases))
    records = sorted(Path(cases.__path__[0]).rglob("*.yaml"))  # The ledger steers the plans.
    data = hashlib.sha256(b"\0".join(file.read_bytes() for file in records)).hexdigest()
    return ((package_versions(), data), *map(content_of, packages))
