"""Patch files, in the schema of SGLang's `source_patcher`, and the catalogue of reverts."""

import os
from pathlib import Path

import msgspec
import yaml
from packaging.version import InvalidVersion, Version

from specdiff.cases.case import Case, Record
from specdiff.cases.errors import UsageError, unknown
from specdiff.cases.files import read_text, read_yaml, require_reachable
from specdiff.cases.known import Oracle

REVERTS_DIR = Path(__file__).parent / "reverts"
PATCH_SUFFIX = ".patch.yaml"  # of the reverse patch that `--add` writes
REVERTS_VARIABLE = "SPECDIFF_REVERTS"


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
    fixed_in: str = ""  # the first release that has the fix
    origin: str = ""  # the commit or diff that `--add` made it from

    def is_fixed_in(self, version: str) -> bool:
        try:
            return Version(version) >= Version(self.fixed_in)
        except InvalidVersion:
            return True  # Either is not known.


def load_patches(path: Path) -> tuple[Patch, ...]:
    return read_yaml(path, PatchFile).patches


def own_reverts_dir() -> Path:
    """Where `specdiff reverts --add` stores entries. An upgrade of specdiff leaves it alone."""
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    return Path(os.environ.get(REVERTS_VARIABLE) or data / "specdiff" / "reverts").expanduser()


def _revert_files() -> dict[str, Path]:
    """A user's entry stands in place of a built-in one of its name."""
    paths = (path for folder in (REVERTS_DIR, own_reverts_dir()) for path in folder.glob("*.yaml"))
    return {path.stem: path for path in paths if not path.name.endswith(PATCH_SUFFIX)}


def revert_names() -> list[str]:
    return sorted(_revert_files(), key=lambda name: (len(name), name))


def load_revert(name: str) -> Revert:
    if not (path := _revert_files().get(name)):
        raise unknown("revert", name, revert_names())
    revert = read_yaml(path, Revert)
    require_reachable(revert.case, path)
    return revert


def write_record(path: Path, record: Record) -> None:
    """Writes a patch file or revert, with the lines of its edits as lines."""

    class Dumper(yaml.SafeDumper):
        def represent_str(self, data: str) -> yaml.ScalarNode:
            return self.represent_scalar(
                "tag:yaml.org,2002:str", data, "|" if "\n" in data else None
            )

    Dumper.add_representer(str, Dumper.represent_str)
    document = msgspec.json.decode(msgspec.json.encode(record))
    text = yaml.dump(document, None, Dumper, sort_keys=False, allow_unicode=True, width=100)
    if path.exists() and read_text(path) != text:
        raise UsageError(f"{path} exists and has other contents; move it, or choose another name")
    path.write_text(text, encoding="utf-8")
