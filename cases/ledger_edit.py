"""Stores a witness's answer in a ledger, and leaves the rest of its text as it is."""

import shutil
from pathlib import Path
from typing import Any

import msgspec
import yaml

from specdiff.cases.errors import UsageError
from specdiff.cases.files import convert, parse_yaml, read_text, read_yaml, yaml_loader
from specdiff.cases.known import Ledger, Witnessed

_WIDTH = 96


def store_witness(ledgers: list[Path], issue: str, witnessed: Witnessed) -> Path:
    """Edits the last of the ledgers that has the issue, and returns it."""
    for path in reversed(ledgers):
        issues = read_yaml(path, Ledger).issues
        if issue not in (ids := [entry.id for entry in issues]):
            continue
        at = ids.index(issue)
        text = _with_witness(read_text(path), at, witnessed)
        expected = (*issues[:at], msgspec.structs.replace(issues[at], witness=witnessed))
        # An alias or a merge key could carry the edit to another entry.
        if convert(path, parse_yaml(path, text), Ledger).issues != (*expected, *issues[at + 1 :]):
            raise UsageError(f"{path}: {issue} shares its text with another entry; write it out")
        ending = "\r\n" if b"\r" in path.read_bytes() else "\n"
        partial = path.resolve().with_name(f".{path.name}.partial")
        partial.write_text(text, encoding="utf-8", newline=ending)
        shutil.copymode(path, partial)
        partial.replace(path.resolve())
        return path
    raise UsageError(f"no ledger has {issue}")


def _with_witness(text: str, index: int, witnessed: Witnessed) -> str:
    top: Any = yaml.compose(text, yaml_loader())
    issues = next(value for key, value in top.value if key.value == "issues")
    entry = issues.value[index]
    keys = {key.value: key.start_mark for key, _ in entry.value}
    old = next((value for key, value in entry.value if key.value == "witness"), None)
    place: yaml.Mark = keys.get("witness") or keys.get("backends") or keys["id"]
    indent = "\n" + " " * place.column
    value = yaml.safe_dump(
        msgspec.to_builtins(witnessed),
        default_flow_style=True,
        sort_keys=False,
        allow_unicode=True,
        width=_WIDTH - place.column,
    )
    stored: str = "witness:" + "".join(f"{indent}  {line}" for line in value.splitlines())
    if old:
        # A block's own end lies at the next key, past any comment.
        last = old if old.flow_style else old.value[-1][1]
        end: int = len(text[: last.end_mark.index].rstrip())
        return text[: place.index] + stored + text[end:]
    return (
        text[: place.index]
        + stored
        + ("," if entry.flow_style else "")
        + indent
        + text[place.index :]
    )
