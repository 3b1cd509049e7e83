"""Patch files, in the schema of SGLang's `source_patcher`, and the catalogue of reverts."""

from pathlib import Path

from specdiff.cases.case import Case, Record
from specdiff.cases.errors import unknown
from specdiff.cases.files import read_yaml
from specdiff.cases.known import Oracle

REVERTS_DIR = Path(__file__).parent / "reverts"


class Edit(Record, frozen=True):
    """A change to the lines that `match` quotes. With no new text, they are deleted."""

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


class Variant(Record, frozen=True):
    """A revert for one shape of the code. `guards` removes assertions that came with the fix."""

    patches: tuple[Patch, ...]
    guards: tuple[Patch, ...] = ()


class Revert(Record, frozen=True):
    """Undoes one historical fix, by the first of its variants that applies."""

    format: int
    bug: str
    backend: str
    oracle: Oracle  # the one that sees `case` fail when emulated
    case: Case
    variants: tuple[Variant, ...]
    gpu_class: str | None = None  # if the backend needs one
    fixed_in: str = ""  # the release or commit of the fix, where the name is no pull request's


def load_patches(path: Path) -> tuple[Patch, ...]:
    return read_yaml(path, PatchFile).patches


def revert_names() -> list[str]:
    return sorted((path.stem for path in REVERTS_DIR.glob("*.yaml")), key=lambda n: (len(n), n))


def load_revert(name: str) -> Revert:
    if name not in revert_names():
        raise unknown("revert", name, revert_names())
    return read_yaml(REVERTS_DIR / f"{name}.yaml", Revert)
