"""The one place that reads files written by users: cases, ledgers, patches and configs."""

import json
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from omegaconf._yaml import get_yaml_loader

from specdiff.cases.case import Case
from specdiff.cases.errors import UsageError
from specdiff.cases.families import problem

T = TypeVar("T")

FORMAT = 1
MAX_FILE_BYTES = 4 << 20
MAX_YAML_CHARACTERS = 1 << 20
MAX_YAML_NODES = 50_000
MAX_DEPTH = 100


class CaseFile(msgspec.Struct, frozen=True, omit_defaults=True):
    """A stored case. Other keys are ignored, so a line of results.jsonl is a case file too."""

    format: int
    case: Case
    backend: str | None = None
    oracle: str | None = None  # that objected, if the file is a stored failure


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
    return convert(path, parse_json(path, text), schema)


def parse_json(source: object, text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except RecursionError as error:
        raise UsageError(f"{source} is nested too deeply; see docs/formats.md") from error
    except ValueError as error:
        several = str(source).endswith(".jsonl") and "Extra data" in str(error)
        way_out = "save one of its lines to a file" if several else "see docs/formats.md"
        raise UsageError(f"{source} is not valid JSON: {error}; {way_out}") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(unique := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"found duplicate key {key}")
    return unique


def read_yaml(path: Path, schema: type[T]) -> T:
    return convert(path, parse_yaml(path, read_text(path)), schema)


def parse_yaml(source: object, text: str) -> Any:
    try:
        _require_small(source, text)
        return yaml.load(text, yaml_loader())
    # A tag such as !!bool on the wrong text raises whatever its constructor runs into.
    except (
        yaml.YAMLError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
    ) as error:
        if "yaml-alias-limits" in str(error):
            raise UsageError(
                f"{source} is over the limit: with its aliases written out, it may have"
                f" {MAX_YAML_NODES:,} values, and 100 times as many as without; use fewer aliases"
            ) from error
        reason = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise UsageError(f"{source} is not valid YAML: {reason}; see docs/formats.md") from error


def _require_small(source: object, text: str) -> None:
    """Stops at the first limit. Loading takes seconds a megabyte, and deep nesting crashes it."""
    over = f"{source} is over the limit of"
    if len(text) > MAX_YAML_CHARACTERS:
        raise UsageError(f"{over} {MAX_YAML_CHARACTERS >> 20} MiB for YAML; split it")
    nodes = depth = 0
    for event in yaml.parse(text, yaml_loader()):
        nodes += isinstance(event, yaml.NodeEvent)
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if nodes > MAX_YAML_NODES:
            raise UsageError(f"{over} {MAX_YAML_NODES:,} values; split it")
        if depth > MAX_DEPTH:
            raise UsageError(f"{over} {MAX_DEPTH} levels of nesting; see docs/formats.md")


@cache
def yaml_loader() -> Any:
    """OmegaConf's loader refuses repeated keys and swelling aliases. Scalars stay PyYAML's."""
    loader = get_yaml_loader(max_yaml_expanded_nodes=MAX_YAML_NODES)
    loader.yaml_implicit_resolvers = yaml.SafeLoader.yaml_implicit_resolvers
    loader.yaml_constructors = yaml.SafeLoader.yaml_constructors
    return loader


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
