"""Checks the types in a record that Python code has built. msgspec checks only what it decodes."""

import copy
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
    """As msgspec's `replace`. New numbers and flags need no check of all the other fields."""
    scalars = _scalars(type(record))
    other = copy.copy(record)
    for name, value in changes.items():
        if type(value) is not scalars.get(name):
            return msgspec.structs.replace(record, **changes)
        force_setattr(other, name, value)
    return other


@cache
def _scalars(record: type[msgspec.Struct]) -> dict[str, type]:
    return {field.name: field.type for field in fields(record) if field.type in (int, bool)}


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
