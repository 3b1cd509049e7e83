"""Small wrong versions of a file's functions, of the kinds that metadata code gets wrong."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from specdiff.harness.environment.patching.edit import Function

_OFF_BY_ONE: dict[type, type] = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
_OPPOSITE = {"max": "min", "min": "max", "maximum": "minimum", "minimum": "maximum"}
_COUNTING = (ast.Add, ast.Sub, ast.Mult, ast.Mod)
_WAITS = ("wait_stream", "wait_event", "wait", "synchronize", "record")
# A wrong check or message is no wrong answer.
_LEFT_ALONE = (ast.Assert, ast.Raise, ast.JoinedStr)

Change = tuple[str, str]  # its kind, and the text that takes the node's place


@dataclass(frozen=True)
class Mutant:
    function: str
    kind: str
    node: ast.expr | ast.stmt
    replacement: str
    function_lines: range = range(0)

    @property
    def original(self) -> str:
        return ast.unparse(self.node)

    @property
    def lines(self) -> range:
        return range(self.node.lineno, (self.node.end_lineno or 0) + 1)

    def applied_to(self, source: str) -> str:
        """The source with this mutation. Every other line keeps its number."""
        node, lines = self.node, source.encode().split(b"\n")
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        breaks = "\n" * (last - first)
        is_statement = isinstance(node, ast.stmt)
        text = self.replacement + breaks if is_statement else f"({self.replacement}{breaks})"
        before, after = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
        lines[first : last + 1] = [before + text.encode() + after]
        return b"\n".join(lines).decode()


Placed = tuple[Path, Mutant]


def apart(mutants: list[Placed]) -> list[list[Placed]]:
    """Groups in which no two mutants share a line, so that each group can be applied at once."""
    groups: list[list[Placed]] = []
    for file, mutant in mutants:
        free = (
            group
            for group in groups
            if not any(f == file and {*m.lines} & {*mutant.lines} for f, m in group)
        )
        if (group := next(free, None)) is None:
            groups.append(group := [])
        group.append((file, mutant))
    return groups


def all_applied(group: list[Placed], sources: dict[Path, str]) -> dict[str, str]:
    mutated: dict[str, str] = {}
    for file, mutant in group:
        mutated[str(file)] = mutant.applied_to(mutated.get(str(file), sources[file]))
    return mutated


def functions_in(source: str) -> Iterator[tuple[str, Function]]:
    for node in ast.parse(source).body:
        if isinstance(node, Function):
            yield node.name, node
        elif isinstance(node, ast.ClassDef):
            yield from ((f"{node.name}.{m.name}", m) for m in node.body if isinstance(m, Function))


def mutants_of(name: str, function: Function) -> Iterator[Mutant]:
    lines = range(function.lineno, (function.end_lineno or 0) + 1)

    def below(node: ast.AST) -> Iterator[Mutant]:
        if isinstance(node, _LEFT_ALONE):
            return
        if isinstance(node, ast.expr | ast.stmt):
            for changed, (kind, text) in _changes(node):
                yield Mutant(name, kind, changed, text, lines)
        for child in ast.iter_child_nodes(node):
            yield from below(child)

    for statement in function.body:
        yield from below(statement)


def _changes(node: ast.expr | ast.stmt) -> Iterator[tuple[ast.expr | ast.stmt, Change]]:
    if isinstance(node, ast.Slice):
        bounds = (b for b in (node.lower, node.upper) if b and not _is_count(b))
        yield from ((bound, ("off by one", f"{_text(bound)} - 1")) for bound in bounds)
    elif isinstance(node, ast.BinOp):
        yield from ((node, change) for change in _of_arithmetic(node))
    elif isinstance(node, ast.stmt):
        yield from ((node, change) for change in _of_statement(node))
    else:
        yield from ((node, change) for change in _of_expression(node))


def _is_count(node: ast.expr) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, _COUNTING)


def _of_arithmetic(node: ast.BinOp) -> Iterator[Change]:
    left, right = _text(node.left), _text(node.right)
    # One off `a + b - 1` is the same mutant as one off its `a + b`.
    repeats = isinstance(node.op, ast.Add | ast.Sub) and _is_count(node.left)
    if _is_count(node) and not repeats:
        yield "off by one", f"{_text(node)} - 1"
    if isinstance(node.op, ast.Add):
        yield "swapped operand", f"{left} - {right}"
    if isinstance(node.op, ast.Sub | ast.Mod | ast.Div):
        yield "swapped operand", ast.unparse(ast.BinOp(node.right, node.op, node.left))
    if isinstance(node.op, ast.FloorDiv):
        divisor = ast.unparse(node.right)
        if ast.unparse(node.left).endswith(f" + {divisor} - 1"):
            yield "rounding", f"({left} - {right} + 1) // {right}"
        else:
            yield "rounding", f"({left} + {right} - 1) // {right}"


def _orders(function: str) -> bool:
    return function in _WAITS or function.startswith("record_stream")


def _of_statement(node: ast.stmt) -> Iterator[Change]:
    match node:
        case ast.Expr(ast.Call(ast.Attribute(attr=name) | ast.Name(name))) if _orders(name):
            yield "dropped wait", "pass"
        case ast.AugAssign() | ast.Assign(targets=[ast.Subscript()]):
            yield "dropped copy", "pass"
        case ast.Expr(ast.Call(ast.Attribute(target, method), arguments)) if method.endswith("_"):
            if not method.endswith("__"):
                yield "dropped copy", "pass"
            if method == "copy_" and isinstance(target, ast.Attribute) and arguments:
                # Right when eager, but a captured graph goes on reading the old tensor.
                yield "rebound buffer", f"{ast.unparse(target)} = {_text(arguments[0])}"


def _of_expression(node: ast.expr) -> Iterator[Change]:
    match node:
        case ast.Compare(left, [operator], right) if type(operator) in _OFF_BY_ONE:
            compared = ast.Compare(left, [_OFF_BY_ONE[type(operator)]()], right)
            yield "off by one", ast.unparse(compared)
        case ast.Call(ast.Attribute(value, "clone" | "contiguous"), []):
            yield "dropped copy", ast.unparse(value)
        case ast.Call(ast.Attribute(value, name), arguments, keywords) if name in _OPPOSITE:
            opposite = ast.Attribute(value, _OPPOSITE[name])
            yield "swapped operand", ast.unparse(ast.Call(opposite, arguments, keywords))
        case ast.Call(ast.Name(name), arguments, keywords) if name in _OPPOSITE:
            call = ast.Call(ast.Name(_OPPOSITE[name]), arguments, keywords)
            yield "swapped operand", ast.unparse(call)
        case ast.IfExp(test, body, otherwise):
            yield "swapped operand", ast.unparse(ast.IfExp(test, otherwise, body))


def _text(node: ast.expr) -> str:
    simple = isinstance(node, ast.Name | ast.Attribute | ast.Constant | ast.Call | ast.Subscript)
    return ast.unparse(node) if simple else f"({ast.unparse(node)})"
