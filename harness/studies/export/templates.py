"""Fills the templates beside this file."""

import json

import jinja2
import msgspec

from specdiff.cases.case import Command, Request
from specdiff.cases.markdown import code, code_block, prose


def render(name: str, /, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(code=code, code_block=code_block, prose=prose, literal=literal)
    return environment.get_template(name).render(values)


def literal(value: object) -> str:
    """The value as Python, in double quotes."""
    if isinstance(value, Request | Command):
        fields = (f"{name}={literal(getattr(value, name))}" for name in msgspec.to_builtins(value))
        return f"{type(value).__name__}({', '.join(fields)})"
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' if len(value) == 1 else ''})"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    return json.dumps(value) if isinstance(value, str) else repr(value)
