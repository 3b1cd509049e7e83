"""Checks the types in a record that Python code has built. msgspec checks only what it decodes."""

import copy
import sys
from collections.abc import Mapping
from functools import cache
from numbers import Integral
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec
from msgspec.structs import astuple, fields, force_setattr

from specdiff.cases.errors import UsageError

R = TypeVar("R", bound=msgspec.Struct)


def require_types(record: msgspec.Struct) -> None:
    """Converts what can mean only one thing, such as a list or a mode's name. Refuses the rest."""
    values, (exact, words, nested) = astuple(record), _expected(type(record))
    if (
        tuple(map(type, values)) == exact
        and all(values[at] in allowed for at, allowed in words)
        and all(type(item) is kind for at, kind in nested for item in values[at])
    ):
        return  # The generator builds millions.
    for field, value in zip(fields(record), values, strict=True):
        try:
            force_setattr(
                record, field.name, msgspec.convert(_plain(value, field.type), field.type)
            )
        except msgspec.ValidationError as error:
            name = f"{type(record).__name__}.{field.name}"
            raise UsageError(f"{name} cannot be {value!r}: {error}; see docs/formats.md") from error


def replaced(record: R, changes: Mapping[str, object]) -> R:
    """As msgspec's `replace`. A value that plainly fits needs no check of all the other fields."""
    shapes, other = _shapes(type(record)), copy.copy(record)
    for name, value in changes.items():
        kind, words, item = shapes.get(name, (None, (), None))
        fits = type(value) is kind and (not words or value in words)
        if not fits or (item and any(type(one) is not item for one in value)):  # type: ignore[attr-defined]
            return msgspec.structs.replace(record, **changes)
        force_setattr(other, name, sys.intern(value) if type(value) is str else value)
    return other


@cache
def _shapes(record: type[msgspec.Struct]) -> dict[str, tuple[type | None, Any, type | None]]:
    """By field: its type, the words that it may be, and the type of its items."""
    exact, words, nested = _expected(record)
    return {
        name: (exact[at], dict(words).get(at, ()), dict(nested).get(at))
        for at, name in enumerate(record.__struct_fields__)
    }


def _plain(value: object, kind: object) -> object:
    if not isinstance(value, Integral) or isinstance(value, bool):
        return value
    return bool(value) if kind is bool and value in (0, 1) else int(value)


@cache
def _expected(record: type[msgspec.Struct]) -> tuple[tuple[type, ...], list[Any], list[Any]]:
    """Each field's type; the values of those that are words; the items of those that are tuples."""
    kinds = [field.type for field in fields(record)]
    words = [(at, get_args(k)) for at, k in enumerate(kinds) if get_origin(k) is Literal]
    nested = [(at, _exact(get_args(k)[0])) for at, k in enumerate(kinds) if get_origin(k) is tuple]
    return tuple(map(_exact, kinds)), words, nested


def _exact(kind: Any) -> type:
    exact: type = str if get_origin(kind) is Literal else get_origin(kind) or kind
    return exact
