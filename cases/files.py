"""The one place that reads files written by users: cases, ledgers and patches."""

import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from specdiff.cases.case import Case
from specdiff.cases.errors import UsageError
from specdiff.cases.families import problem

T = TypeVar("T")

FORMAT = 1
MAX_FILE_BYTES = 4 << 20


class CaseFile(msgspec.Struct, frozen=True, omit_defaults=True):
    """A stored case. Other keys are ignored, so a line of results.jsonl is a case file too."""

    format: int
    case: Case
    backend: str | None = None


def read_text(path: Path) -> str:
    """Reads UTF-8, -16 or -32, and normalises line endings."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; check the path") from error
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB; check the path")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not text at byte {error.start}; save it as UTF-8") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path, schema: type[T]) -> T:
    if not (text := read_text(path)).strip():
        raise UsageError(f"{path} is empty; see docs/formats.md")
    try:
        document = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        several = path.suffix == ".jsonl" and "trailing" in str(error)
        way_out = "save one of its lines to a file" if several else "see docs/formats.md"
        raise UsageError(f"{path}: {error}; {way_out}") from error
    return convert(path, document, schema)


def read_yaml(path: Path, schema: type[T]) -> T:
    try:
        document = yaml.load(read_text(path), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        reason = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise UsageError(f"{path} is not valid YAML: {reason}; see docs/formats.md") from error
    return convert(path, document, schema)


def convert(path: Path, document: Any, schema: type[T]) -> T:
    stated = document.get("format") if isinstance(document, dict) else None
    if isinstance(stated, int) and stated != FORMAT:
        raise UsageError(f"{path} has format {stated}, not {FORMAT}; upgrade specdiff to read it")
    try:
        return msgspec.convert(document, schema)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {error}; see docs/formats.md") from error


def write_json(path: Path, document: object) -> None:
    """Writes the file whole or not at all, even if the process is killed."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(msgspec.json.format(msgspec.json.encode(document)) + b"\n")
    partial.replace(path)


def require_reachable(case: Case, source: object) -> None:
    if rule := problem(case):
        raise UsageError(f"{source} is not a case that a server can reach: {rule}")


def load_case(path: Path) -> CaseFile:
    stored = read_json(path, CaseFile)
    require_reachable(stored.case, path)
    return stored
