"""Reads shell text into commands and their words. Nothing is ever run."""

import re
import shlex
from collections.abc import Iterator

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from specdiff.cases.errors import UsageError

# Stands on both sides of an expansion that has no value. It matters only if the server gets it.
UNKNOWN = "\ue000"
MAX_EXPANDED = 1 << 16
_BREAK = "\ue001"  # where an expansion splits into words
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?:\[[@*]\])?(?:(:?[-=])([^$`]*))?\}")
_ONLY_SOMETIMES = ("if_statement", "case_statement", "for_statement", "while_statement")


def commands_in(script: str, variables: dict[str, str]) -> Iterator[list[str]]:
    """Each command's words. `variables` follows the assignments, up to that command."""
    root = Parser(Language(tree_sitter_bash.language())).parse(script.encode()).root_node
    if root.has_error:
        raise UsageError("cannot read --server-args as a shell would; check its quotes")
    return _commands(root, variables, certain=True)


def _commands(node: Node, variables: dict[str, str], *, certain: bool) -> Iterator[list[str]]:
    if node.type == "variable_assignment":
        name, value = _text(node.children[0]), node.child_by_field_name("value")
        before = variables.get(name, "") if node.children[1].type == "+=" else ""
        text = before + (_expanded(value, variables, quoted=True) if value else "")
        variables[name] = text if certain else unknown(f"${name}")
    elif node.type in ("command", "redirected_statement"):
        yield from _command(node, variables, certain=certain)
    elif node.type == "unset_command":
        for child in node.named_children:
            variables.pop(_text(child), None)
    elif node.type == "function_definition":
        outside = dict(variables)
        variables.update({digit: unknown(f"${digit}") for digit in "123456789"})
        yield from _commands(node.named_children[-1], variables, certain=certain)
        variables.update({k: unknown(f"${k}") for k, v in variables.items() if v != outside.get(k)})
    else:
        certain = certain and node.type not in _ONLY_SOMETIMES
        if node.type == "for_statement":
            name = _text(node.named_children[0])
            variables[name] = unknown(f"${name}")
        for child in node.children:
            yield from _commands(child, variables, certain=certain)
            certain = certain and not (node.type == "list" and _is_condition(child))


def _is_condition(node: Node) -> bool:
    """What follows it in a list runs only sometimes. A plain `&&` chain is taken to succeed."""
    return node.type in ("||", "test_command") or _text(node).startswith(("test ", "grep ", "["))


def _command(node: Node, variables: dict[str, str], *, certain: bool) -> Iterator[list[str]]:
    words: list[str] = []
    for child in node.named_children:
        if child.type == "file_redirect":  # Words after its file are the command's again.
            rest = child.children_by_field_name("destination")[1:]
            words += [word for one in rest for word in _words(one, variables)]
        elif node.type == "redirected_statement" or child.type == "variable_assignment":
            for found in _commands(child, variables, certain=certain):
                yield words
                words = found
        elif child.type != "comment":
            words += _words(child, variables)
    yield words


def _words(node: Node, variables: dict[str, str]) -> list[str]:
    words = _expanded(node, variables, quoted=False).split(_BREAK)
    return words if len(words) == 1 and node.type.endswith("string") else [*filter(None, words)]


def _expanded(node: Node, variables: dict[str, str], *, quoted: bool) -> str:
    text = _text(node)
    match node.type:
        case "word" | "number":
            return re.sub(r"\\(.)", r"\1", text)
        case "raw_string":
            return text[1:-1]
        case "string_content":
            return re.sub(r'\\(["\\$`])', r"\1", text)
        case "string":
            return _string(node, variables)
        case "command_name" | "concatenation":
            return "".join(_expanded(part, variables, quoted=quoted) for part in node.children)
        case "array":
            items = (part for part in node.named_children if part.type != "comment")
            return _BREAK + "".join(_expanded(i, variables, quoted=False) + _BREAK for i in items)
        case "simple_expansion" | "expansion":
            value = value_of(text, variables)
            return (
                value if quoted or {_BREAK, UNKNOWN} & {*value} else re.sub(r"\s+", _BREAK, value)
            )
    return unknown(text) if node.is_named else text


def _string(node: Node, variables: dict[str, str]) -> str:
    """The grammar leaves white space out of a string's parts, so it is taken from between them."""
    source, text, end = node.text or b"", "", 1
    for part in node.named_children:
        own = part.text or b""
        start = part.end_byte - node.start_byte - len(own.lstrip())
        expanded = _expanded(part, variables, quoted=True)
        literal = part.type == "string_content"
        text += source[end:start].decode() + (expanded.lstrip() if literal else expanded)
        end = part.end_byte - node.start_byte
    return text + source[end:-1].decode()


def value_of(expansion: str, variables: dict[str, str]) -> str:
    if not (match := _VARIABLE.fullmatch(expansion.strip())):
        return unknown(expansion)
    value = variables.get(match[1] or match[2])
    if match[3] and (value is None or (not value and ":" in match[3])):
        return " ".join(shlex.split(match[4]))
    if len(value or "") > MAX_EXPANDED:
        raise UsageError(f"{expansion} is over the limit of {MAX_EXPANDED} characters")
    return unknown(expansion) if value is None else value


def unknown(text: str) -> str:
    return UNKNOWN + text.strip() + UNKNOWN


def _text(node: Node) -> str:
    return (node.text or b"").decode()
