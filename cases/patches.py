"""Patch files, in the schema of SGLang's `source_patcher`, and the catalogue of reverts."""

from pathlib import Path

from specdiff.cases.case import Case, Record
from specdiff.cases.errors import unknown
from specdiff.cases.files import read_yaml

REVERTS_DIR = Path(__file__).parent / "reverts"


class Edit(Record, frozen=True):
    """With none of the three texts, the matched lines are deleted."""

    match: str
    replacement: str = ""
    prepend: str = ""
    append: str = ""


class Patch(Record, frozen=True):
    target: str
    edits: tuple[Edit, ...]
    preamble: str = ""


class PatchFile(Record, frozen=True):
    patches: tuple[Patch, ...]


class Revert(Record, frozen=True):
    """Undoes one historical fix. `guards` removes the assertions that came with it."""

    format: int
    bug: str
    backend: str
    case: Case
    patches: tuple[Patch, ...]
    guards: tuple[Patch, ...] = ()


def load_patches(path: Path) -> tuple[Patch, ...]:
    return read_yaml(path, PatchFile).patches


def revert_names() -> list[str]:
    return sorted(path.stem for path in REVERTS_DIR.glob("*.yaml"))


def load_revert(name: str) -> Revert:
    if name not in revert_names():
        raise unknown("revert", name, revert_names())
    return read_yaml(REVERTS_DIR / f"{name}.yaml", Revert)
