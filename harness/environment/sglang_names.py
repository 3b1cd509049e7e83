"""Checks, without importing SGLang, that it has the names listed in `sglang_names.yaml`."""

import ast
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import msgspec

from specdiff.cases.files import read_yaml
from specdiff.harness.environment.older_releases import is_older


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One name that the adapter uses. A place is written `module:Qualified.name`."""

    places: tuple[str, ...]  # newest first
    purpose: str
    when: tuple[str, ...] = ()  # words that must all describe a case; `a|b` means either
    if_has: str = ""  # an older SGLang must have the name only if it has this place
    unless: str = ""  # another entry, which does this one's job where it is present
    optional: bool = False  # the adapter does as well without it


ENTRIES = read_yaml(Path(__file__).with_suffix(".yaml"), dict[str, Entry])


def last_name(place: str) -> str:
    return place.replace(":", ".").rpartition(".")[2]


@dataclass
class Inventory:
    """The entries, as one tree of SGLang has them."""

    root: Path  # the folder that holds the `sglang` package
    sources: Mapping[str, str] = field(default_factory=dict)  # patched texts, by path
    renamed: Mapping[str, str | None] = field(default_factory=dict)  # from the adapter file

    def places(self, key: str) -> list[str]:
        """Where to look for an entry, starting with what the adapter file says."""
        usual = ENTRIES[key].places
        moves = [(p, new) for p in usual if (new := self.renamed.get(last_name(p)))]
        moved = [new if ":" in new else p.removesuffix(last_name(p)) + new for p, new in moves]
        return [*moved, *usual]

    def find(self, key: str) -> str | None:
        return next(filter(self._has, self.places(key)), None)

    def expected(self) -> list[str]:
        """The entries that this tree must have, to judge by its other features."""
        return [key for key in ENTRIES if self._expects(key)]

    def missing(self, words: Collection[str] | None = None) -> list[str]:
        """A line for each absent name that a case with these words needs; by default, any case."""
        return [
            f"this SGLang has no {self.places(key)[0]}, which specdiff needs {entry.purpose};"
            f' give its new name as RENAMED = {{"{last_name(entry.places[0])}": ...}} in'
            " specdiff_adapter.py or --adapter FILE (docs/adapting.md)"
            for key, entry in ENTRIES.items()
            if words is None or all(set(w.split("|")).intersection(words) for w in entry.when)
            if self._expects(key) and not self.find(key)
        ]

    def _expects(self, key: str) -> bool:
        entry = ENTRIES[key]
        removed = self.renamed.get(last_name(entry.places[0]), "") is None
        excused = entry.optional or removed or (entry.unless and self.find(entry.unless))
        predates = entry.if_has and is_older(self.root) and not self._has(entry.if_has)
        return not (excused or predates)

    def _has(self, place: str) -> bool:
        module, _, path = place.partition(":")
        file = _module_file(self.root, module)
        return bool(file) and _bound_in(file, self.sources.get(file)).issuperset(path.split("."))


@cache
def _module_file(root: Path, module: str) -> str:
    stem = root.joinpath(*module.split("."))
    files = (stem / "__init__.py", stem.with_suffix(".py"))
    return next((str(file.resolve()) for file in files if file.is_file()), "")


@cache
def _bound_in(file: str, patched: str | None) -> set[str]:
    """The identifiers that a module defines, assigns or imports, in any scope or branch."""
    bound = set()
    for node in ast.walk(ast.parse(patched or Path(file).read_bytes(), file)):
        match node:
            case (
                ast.FunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.Name(id=name, ctx=ast.Store())
                | ast.Attribute(attr=name, ctx=ast.Store())
            ):
                bound.add(name)
            case ast.alias():
                bound.add(node.asname or node.name)
    return bound
