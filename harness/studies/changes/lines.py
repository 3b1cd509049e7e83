"""Finds the changed lines that there are to run, and what shows that each one ran."""

import ast
import difflib
import importlib.util
import io
import re
import tokenize
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType

from specdiff.cases.errors import UsageError
from specdiff.ci.changes import changed_lines, files_naming, git_top, is_code, text_at_fork
from specdiff.harness.environment.patching.edit import Function, span_of
from specdiff.harness.studies.changes.concerns import concerns, may_be_run

_LAYOUT = (tokenize.COMMENT, tokenize.NL, tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT)
_Definition = Function | ast.ClassDef


@dataclass(frozen=True)
class ChangedLine:
    name: str  # of the file, within the checkout
    file: str  # its resolved path
    number: int
    shown_by: frozenset[int]  # it has run if one of these lines has; none if nothing can show it
    function: range = range(0)  # the lines of the function that it is in
    inert: bool = False  # it runs on import, and defines nothing that any code names
    owner: str = ""  # its innermost function, as in `Class.method`
    required: bool = False  # it concerns speculation, attention, caches or scheduling
    deleted: str = ""  # the name of the definition that is gone, where it stands for one


def lines_to_run(checkout: Path, base: str, paths: list[str]) -> list[ChangedLine]:
    """The changed lines of code that is required, or that a case may run.

    A deletion within a definition counts as a line beside it.
    """
    top, lines = git_top(checkout, base), list[ChangedLine]()
    for name in filter(is_code, paths):
        file = (top / name).resolve()
        if file.suffix != ".py":
            numbers = sorted(changed_lines(file, base)) if file.is_file() else [1]
            text = file.read_text(errors="replace") if file.is_file() else ""
            if concerns(name, around=[re.sub(r"//.*|/\*(?s:.*?)\*/", "", text)]):
                untraced = (ChangedLine(name, str(file), n, frozenset()) for n in numbers)
                lines += (replace(line, required=True) for line in untraced)
            continue
        try:
            module = _Module(top, base, name, file.read_bytes() if file.is_file() else b"")
        except (SyntaxError, ValueError) as error:
            raise UsageError(f"{file} is not Python: {error}; mend it first") from error
        lines += module.changed_lines()
    # A definition that moved is tested where it now stands.
    heads = (line for line in lines if line.number == line.function.start)
    defined = {name for line in heads for name in line.owner.split(".")}
    lines = [line for line in lines if line.deleted not in defined]
    # Importing a file says nothing of the functions that the change adds to it.
    return [line for line in lines if not line.inert] or lines


class _Module:
    def __init__(self, top: Path, base: str, name: str, data: bytes) -> None:
        self._top, self._base, self._name = top, base, name
        self._file, self._data = str((top / name).resolve()), data
        self._tree = ast.parse(data)
        compiled = compile(self._tree, name, "exec", dont_inherit=True)
        self._with_bytecode = set(_bytecode_lines(compiled))
        self._around: dict[int, list[ast.stmt]] = defaultdict(list)  # outermost first
        self._naming: dict[str, set[int]] = defaultdict(set)  # lines within functions
        for node in ast.walk(self._tree):
            if isinstance(node, ast.stmt):
                for number in span_of(node):
                    self._around[number].append(node)
            elif isinstance(node, ast.Name | ast.Attribute) and node.lineno in _bodies(self._tree):
                self._naming[node.id if isinstance(node, ast.Name) else node.attr].add(node.lineno)

    def changed_lines(self) -> list[ChangedLine]:
        before = text_at_fork(self._top, self._base, self._name)
        try:
            old_tree, old_code = ast.parse(before), _code(before)
        except (SyntaxError, ValueError):  # The change mends a file that did not parse.
            old_tree, old_code = ast.parse(""), {}
        code = _code(self._data)
        if old_code and not code:  # Nothing is left to run, and so nothing shows that this is safe.
            line = ChangedLine(self._name, self._file, 1, frozenset(), owner="the deleted code")
            words = (word for _, tokens in old_code.values() for word in tokens)
            return [replace(line, required=True)] if concerns(self._name, words) else []
        gone = dict(_deleted_definitions(old_tree, self._tree))
        apart = {number for node in gone.values() for number in span_of(node)}
        old = [line for number, line in old_code.items() if number not in apart]
        numbers, new = list(code), list(code.values())
        changed: dict[int, list[str]] = {}  # with the tokens of the old and the new text
        matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
        for action, removed, kept, start, end in matcher.get_opcodes():
            lost = [word for _, tokens in old[removed:kept] for word in tokens]
            if action == "delete":
                # The next line stands for it if it is in the same block, else the line before.
                follows = start < len(new) and new[start][0] == old[removed][0]
                changed[numbers[start if follows or not start else start - 1]] = lost
            elif action != "equal":
                changed |= {number: [*lost, *code[number][1]] for number in numbers[start:end]}
        lines = (self._placed(n, changed[n]) for n in sorted(changed) if self._around[n])
        kept_lines = [line for line in lines if line.required or self._may_be_used(line.number)]
        return kept_lines + [line for found in gone.items() for line in self._missed(*found)]

    def _missed(self, owner: str, node: _Definition) -> Iterator[ChangedLine]:
        """A deleted definition that code may still call. Only the lines that name it can run."""
        called_unnamed = node.decorator_list or node.name.startswith("__")
        required = concerns(self._name, [owner], _identifiers(node))
        named = called_unnamed or files_naming(self._top, node.name)
        if named and (required or may_be_run(self._name, self._top)):
            number = min(node.lineno, max(self._around, default=1))
            line = ChangedLine(self._name, self._file, number, frozenset(self._naming[node.name]))
            yield replace(line, owner=owner, required=required, deleted=node.name)

    def _placed(self, number: int, tokens: list[str]) -> ChangedLine:
        scopes = [n for n in self._around[number] if isinstance(n, _Definition)]
        names = [scope.name for scope in scopes]
        while scopes and isinstance(scopes[-1], ast.ClassDef):
            scopes.pop()
        # Prose in a string says nothing of what the code does.
        words = (*names, *filter(str.isidentifier, tokens))
        required = concerns(self._name, words, _identifiers(scopes[-1]) if scopes else ())
        owner = ".".join(scope.name for scope in scopes)
        return replace(self._describe(number), owner=owner, required=required)

    def _may_be_used(self, number: int) -> bool:
        """Whether code that a case may run names the line's definition, or one that uses it."""
        if not may_be_run(self._name, self._top):
            return False
        waiting, tried = [self._around[number][0]], set()
        while waiting:
            names = _names_defined(statement := waiting.pop())
            # It runs on import for its effect, or a decorator may enter it in a registry.
            if not names or getattr(statement, "decorator_list", None):
                return True
            tried.add(statement)
            users = {path for name in names for path in files_naming(self._top, name)}
            if any(is_code(path) and may_be_run(path, self._top) for path in users - {self._name}):
                return True
            named = (n for n in ast.walk(self._tree) if isinstance(n, ast.Name) and n.id in names)
            waiting += {self._around[name.lineno][0] for name in named} - tried
        return False

    def _describe(self, number: int) -> ChangedLine:
        around, place = self._around[number], (self._name, self._file, number)
        statement = around[-1]
        if function := next((node for node in around if isinstance(node, Function)), None):
            own = {number} if number in self._with_bytecode else span_of(statement)
            shown_by = _bodies(function) if statement is function else frozenset(own)
            return ChangedLine(*place, shown_by, span_of(function))
        defined = _names_defined(statement)
        uses = frozenset(line for name in defined for line in self._naming[name])
        if isinstance(statement, ast.ClassDef):
            return ChangedLine(*place, uses | _bodies(statement))
        imports = isinstance(statement, ast.Import | ast.ImportFrom)
        if uses or (not imports and any(map(self._is_named_elsewhere, defined - {"__all__"}))):
            return ChangedLine(*place, uses)
        scope = next((n for n in reversed(around) if isinstance(n, ast.ClassDef)), self._tree)
        return ChangedLine(*place, _bodies(scope), inert=True)

    def _is_named_elsewhere(self, word: str) -> bool:
        return any(path != self._name for path in files_naming(self._top, word))


def _deleted_definitions(
    old: ast.Module | ast.ClassDef, new: ast.Module | ast.ClassDef
) -> Iterator[tuple[str, _Definition]]:
    """The functions and classes that only the old scope has, by their names within it."""
    now = {node.name: node for node in ast.walk(new) if isinstance(node, _Definition)}
    own = {node.name: node for node in new.body if isinstance(node, _Definition)}
    for node in (node for node in old.body if isinstance(node, _Definition)):
        same = own.get(node.name) or now.get(node.name)
        if same is None:
            yield node.name, node
        elif isinstance(node, ast.ClassDef) and isinstance(same, ast.ClassDef):
            yield from ((f"{node.name}.{n}", d) for n, d in _deleted_definitions(node, same))


@lru_cache(maxsize=64)
def _identifiers(scope: ast.AST) -> frozenset[str]:
    nodes = (node for node in ast.walk(scope) if isinstance(node, ast.Name | ast.Attribute))
    return frozenset(node.id if isinstance(node, ast.Name) else node.attr for node in nodes)


def _names_defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _Definition):
        return {statement.name}
    nodes = list(ast.walk(statement))
    imported = {n.asname or n.name.partition(".")[0] for n in nodes if isinstance(n, ast.alias)}
    return imported | {n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}


def _code(data: bytes) -> dict[int, tuple[int, tuple[str, ...]]]:
    """The indentation and tokens of each line that has code."""
    docstrings = {
        (node.lineno, node.col_offset)
        for node in ast.walk(ast.parse(data))
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    }
    code: dict[int, tuple[int, tuple[str, ...]]] = {}
    source = io.StringIO(importlib.util.decode_source(data))
    for token in tokenize.generate_tokens(source.readline):
        line, column = token.start
        if token.string and token.type not in _LAYOUT and token.start not in docstrings:
            indent, tokens = code.get(line, (column, ()))
            code[line] = (indent, (*tokens, token.string))
    return code


@lru_cache(maxsize=64)
def _bodies(scope: ast.AST) -> frozenset[int]:
    functions = (node for node in ast.walk(scope) if isinstance(node, Function))
    return frozenset(n for function in functions for node in function.body for n in span_of(node))


@cache
def lines_in_functions(file: str) -> frozenset[int]:
    return _bodies(ast.parse(Path(file).read_bytes()))


def _bytecode_lines(code: CodeType) -> Iterator[int]:
    yield from (line for _, _, line in code.co_lines() if line)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _bytecode_lines(constant)
