"""The variables at one point of a pasted text. A value that is not certain is marked unknown."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from specdiff.cases.errors import UsageError

MAX_EXPANDED = 1 << 16
ANY = "*"  # stands for every variable
BREAK = "\ue001"  # where an expansion splits into words; an array's value starts with it
# An expansion with no certain value. It matters only if the server gets it.
UNKNOWN = re.compile("\ue000((?:[0-9a-f]{2})*)\ue000")
_NAME = r"([A-Za-z_]\w*)"
_EXPANSION = re.compile(rf"""\${_NAME}|\$\{{{_NAME}(\[@\])?(?:(:?[-=])("?)([^$`'"\\]*)\5)?\}}""")


def unknown(text: str) -> str:
    """In hex, so that an inner shell reads it as part of one word."""
    return f"\ue000{text.strip().encode().hex()}\ue000"


def plain(word: str) -> str:
    """With each unknown as it was written."""
    return UNKNOWN.sub(lambda found: bytes.fromhex(found[1]).decode(errors="replace"), word)


@dataclass
class Scope:
    values: dict[str, str] = field(default_factory=dict)  # with ANY, others may be set too
    exported: frozenset[str] = frozenset()
    doubted: frozenset[str] = frozenset()  # these may change at any time from here on
    mounts: dict[str, str] = field(default_factory=dict)
    unread: tuple[str, ...] = ()
    in_function: bool = False

    def copy(self, **changes: Any) -> "Scope":
        return replace(self, values=dict(self.values), mounts=dict(self.mounts), **changes)

    def get(self, name: str) -> str | None:
        if {name, ANY} & self.doubted or (name not in self.values and ANY in self.values):
            return unknown(f"${name}")
        return self.values.get(name)

    def export(self, name: str, value: str) -> None:
        self.values[name] = value
        self.exported, self.doubted = self.exported | {name}, self.doubted - {name}

    def passed_on(self, name: str) -> str:
        """What a program that starts here gets. An array is never passed on."""
        value = self.get(name) if name in self.exported else None
        return unknown(f"${name}") if value is None or BREAK in value else value

    def forget(self) -> None:
        self.values = {name: unknown(f"${name}") for name in (*self.values, ANY)}

    def doubt(self, names: Collection[str]) -> None:
        """An unknown among the names is a file or a command that may set any variable."""
        self.doubted |= {*names}
        if sources := tuple(plain(name) for name in names if UNKNOWN.match(name)):
            self.unread += sources
            self.forget()

    def expand(self, expansion: str) -> str:
        if not (match := _EXPANSION.fullmatch(expansion.strip())):
            return unknown(expansion)
        name, operator = match[1] or match[2], match[4] or ""
        value = self.get(name)
        if operator and (value is None or (not value and ":" in operator)):
            value = match[6]
            if "=" in operator:
                self.values[name] = value
        if value and UNKNOWN.fullmatch(value) and name not in plain(value):
            value = unknown(f"${name} (from {plain(value)})")
        if len(value or "") > MAX_EXPANDED:
            raise UsageError(f"{expansion} is over the limit of {MAX_EXPANDED} characters")
        return unknown(expansion) if value is None or (BREAK in value and not match[3]) else value
