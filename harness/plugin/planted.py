"""Plants faults in the SGLang under test, for the tests that prove that a check can fail."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

import msgspec
import pytest

from specdiff.cases.case import Case, Record
from specdiff.cases.files import read_yaml
from specdiff.cases.patches import Patch, PatchFile
from specdiff.harness.environment.patching.reverts import revert_patches
from specdiff.harness.environment.patching.sources import (
    NoVariantApplies,
    first_that_applies,
    patched_sources,
)
from specdiff.harness.environment.sglang_source import find_sglang
from specdiff.harness.plugin.skips import not_applicable
from specdiff.harness.search.engine import Engine
from specdiff.harness.workers.messages import Job
from specdiff.reports.records import Result


class Faults(Record, frozen=True):
    """A file of faults. Each has a variant for each shape of the code; the first to fit is used."""

    faults: dict[str, tuple[PatchFile, ...]]


class Planted:
    def __init__(self, engine: Engine, left_out: dict[str, str]) -> None:
        self.engine, self._left_out = engine, left_out

    def check(self, fault: str, backend: str, case: Case) -> Result:
        """Runs a case with the fault planted. Only a declared refusal excuses it."""
        if fault in self._left_out:
            does_not_apply(self.engine, f"cannot plant {fault!r}: {self._left_out[fault]}")
        if refused := self.engine.refuse(Job(backend, case)):
            not_applicable(refused.message)
        result = self.engine.check(backend, case)
        if result.verdict == "inherited":
            not_applicable("its case fails on the base too")
        if result.verdict == "unsupported":
            pytest.fail(f"with {fault!r}, the case is not judged: {result.message}", pytrace=False)
        return result


def does_not_apply(engine: Engine, reason: str) -> NoReturn:
    """Skips the test; fails it on an unchanged release, where every patch must apply."""
    sglang = find_sglang(engine.target.sglang)
    published = any(sglang.root.glob("sglang-*.dist-info")) and not sglang.commit
    if published and not engine.target.revert:
        pytest.fail(reason, pytrace=False)
    not_applicable(reason)


@contextmanager
def planting(base: Engine, file: Path, names: Iterable[str]) -> Iterator[Planted]:
    """A variant of the engine, with those of the named faults that apply."""
    faults, target = read_yaml(file, Faults).faults, base.target
    sglang = find_sglang(target.sglang)
    reverted = revert_patches(target.revert, sglang, target.keep_guards)[1] if target.revert else []
    sources, left_out = patched_sources(reverted, sglang.root), {}
    patches: list[Patch] = []
    for name in names:
        try:
            variants = (variant.patches for variant in faults[name])
            planted, sources = first_that_applies(variants, sglang.root, sources)
            patches += planted
        except NoVariantApplies as error:
            left_out[name] = error.args[0]
    with TemporaryDirectory() as folder:
        chosen = Path(folder) / file.name
        chosen.write_bytes(msgspec.yaml.encode(PatchFile(tuple(patches))))
        with base.variant(patches=(str(chosen),)) as engine:
            yield Planted(engine, left_out)
