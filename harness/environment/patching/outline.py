"""Where a file's classes and functions lie. Parsing it anew after each patch would take seconds."""

import ast
import copy
import re
from pathlib import Path
from typing import TypeVar

from specdiff.harness.environment.patching.edit import Function, span_of

N = TypeVar("N", bound=ast.AST)
_latest: dict[Path, tuple[str, ast.Module]] = {}


def outline_of(path: Path, text: str) -> ast.Module:
    """The file's syntax tree. What lies inside a function may be that of an earlier text."""
    if path not in _latest or _latest[path][0] != text:
        _latest[path] = text, ast.parse(text)
    return _latest[path][1]


def note_edit(path: Path, before: str, after: str, function: Function) -> None:
    span, added = span_of(function), after.count("\n") - before.count("\n")
    own = after.split("\n")[span[0] - 1 : span[-1] + added]
    heads = [line for line in own if re.match(rf" {{{function.col_offset}}}(@|\w)", line)]
    # Otherwise the edit has changed what is defined there.
    if heads == before.split("\n")[span[0] - 1 : function.lineno]:
        _latest[path] = after, _shifted(outline_of(path, before), span[-1], added)


def _shifted(node: N, last: int, added: int) -> N:
    """The node, once lines have been added to the function that ends on line `last`."""
    if getattr(node, "end_lineno", last) < last:
        return node
    other = copy.copy(node)
    if isinstance(other, ast.stmt | ast.expr):
        other.lineno += added * (other.lineno > last)
        other.end_lineno = (other.end_lineno or 0) + added
    if isinstance(other, Function | ast.ClassDef):
        other.decorator_list = [_shifted(child, last, added) for child in other.decorator_list]
    if isinstance(other, ast.Module | ast.ClassDef | ast.If | ast.Try):
        other.body = [_shifted(child, last, added) for child in other.body]
    if isinstance(other, ast.If | ast.Try):
        other.orelse = [_shifted(child, last, added) for child in other.orelse]
    return other
