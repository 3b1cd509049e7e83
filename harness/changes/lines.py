"""Finds the changed lines that there are to run, and what shows that each one ran."""

import ast
import difflib
import importlib.util
import io
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType

from specdiff.cases.errors import UsageError
from specdiff.ci.changes import changed_lines, is_code, text_at_fork, top_of
from specdiff.harness.patching.edit import Function

_LAYOUT = (tokenize.COMMENT, tokenize.NL, tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT)


@dataclass(frozen=True)
class ChangedLine:
    name: str  # of the file, within the checkout
    file: str  # its resolved path
    number: int
    witnesses: frozenset[int]  # it has run if one of these lines has; none in compiled code
    function: range = range(0)  # the lines of the function that it is in
    # Set outside any function, and named by none of its file. It runs on import.
    loose: bool = False


def lines_to_run(checkout: Path, base: str, paths: list[str]) -> list[ChangedLine]:
    """Comments, docstrings and blank lines are none. A deletion counts as a line beside it."""
    top, lines = top_of(checkout, base), []
    for name in paths:
        if not (is_code(name) and (file := (top / name).resolve()).is_file()):
            continue
        if file.suffix != ".py":
            numbers = sorted(changed_lines(file, base))
            lines += [ChangedLine(name, str(file), number, frozenset()) for number in numbers]
            continue
        try:
            module = _Module(file.read_bytes())
        except (SyntaxError, ValueError) as error:
            raise UsageError(f"{file} is not Python: {error}; mend it first") from error
        lines += [module.describe(name, file, n) for n in module.changed_since(top, base, name)]
    # Importing a file says nothing of the functions that the change adds to it.
    return [line for line in lines if not line.loose] or lines


class _Module:
    def __init__(self, data: bytes) -> None:
        self._source = importlib.util.decode_source(data)
        self._tree = ast.parse(self._source)
        compiled = compile(self._tree, "", "exec", dont_inherit=True)
        self._with_bytecode = set(_bytecode_lines(compiled))

    def changed_since(self, top: Path, base: str, name: str) -> list[int]:
        try:
            old = list(_Module(text_at_fork(top, base, name))._code().values())
        except (SyntaxError, ValueError):  # The change mends a file that did not parse.
            old = []
        code = self._code()
        numbers, new, changed = list(code), list(code.values()), set()
        matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
        for action, removed, _, start, end in matcher.get_opcodes():
            if action == "delete" and new:
                # The next line stands for it if it is in the same block, else the line before.
                follows = start < len(new) and new[start][0] == old[removed][0]
                changed.add(numbers[start if follows or not start else start - 1])
            elif action != "equal":
                changed.update(numbers[start:end])
        return sorted(changed)

    def describe(self, name: str, file: Path, number: int) -> ChangedLine:
        around = [n for n in ast.walk(self._tree) if isinstance(n, ast.stmt) and number in _span(n)]
        statement = around[-1]
        function = next((node for node in around if isinstance(node, Function)), None)
        if function is None:
            scope = next((n for n in reversed(around) if isinstance(n, ast.ClassDef)), self._tree)
            uses = self._uses_of(statement)
            loose = not uses and statement is not scope
            witnesses = _bodies(scope) | uses if statement is scope or loose else uses
            return ChangedLine(name, str(file), number, frozenset(witnesses), loose=loose)
        if statement is function:
            witnesses = _bodies(function)
        else:
            witnesses = {number} if number in self._with_bytecode else set(_span(statement))
        return ChangedLine(name, str(file), number, frozenset(witnesses), _span(function))

    def _uses_of(self, statement: ast.stmt) -> set[int]:
        """The lines within functions that name what the statement defines."""
        defined = {statement.name} if isinstance(statement, ast.ClassDef) else set()
        for node in () if defined else ast.walk(statement):
            if isinstance(node, ast.alias):
                defined.add(node.asname or node.name.partition(".")[0])
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                defined.add(node.id)
        named = (
            node.lineno
            for node in ast.walk(self._tree)
            if (isinstance(node, ast.Name) and node.id in defined)
            or (isinstance(node, ast.Attribute) and node.attr in defined)
        )
        return _bodies(self._tree).intersection(named)

    def _code(self) -> dict[int, tuple[int, tuple[str, ...]]]:
        """The indentation and tokens of each line that has code."""
        docstrings = {
            node.lineno
            for node in ast.walk(self._tree)
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        }
        code: dict[int, tuple[int, tuple[str, ...]]] = {}
        for token in tokenize.generate_tokens(io.StringIO(self._source).readline):
            line, column = token.start
            is_docstring = line in docstrings and line not in code
            if token.string and token.type not in _LAYOUT and not is_docstring:
                indent, tokens = code.get(line, (column, ()))
                code[line] = (indent, (*tokens, token.string))
        return code


def _span(node: ast.stmt) -> range:
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or node.lineno) + 1)


def _bodies(scope: ast.AST) -> set[int]:
    functions = (node for node in ast.walk(scope) if isinstance(node, Function))
    return {line for function in functions for node in function.body for line in _span(node)}


def _bytecode_lines(code: CodeType) -> Iterator[int]:
    yield from (line for _, _, line in code.co_lines() if line)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _bytecode_lines(constant)
