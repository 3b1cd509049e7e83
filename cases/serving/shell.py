"""Reads shell text into commands and their words. Nothing is ever run.

Only plain assignments, in the order in which they must run, give a variable a value. Whatever else
might set one puts it in doubt.
"""

import re
from collections.abc import Iterator
from itertools import chain, zip_longest

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from specdiff.cases.errors import UsageError
from specdiff.cases.serving.scope import ANY, BREAK, UNKNOWN, Scope, plain, unknown

Commands = Iterator[tuple[list[str], Scope]]
Writes = dict[int, list[str]]  # what each of a script's statements might set, by its end
_APART = ("list", "subshell", "pipeline")  # What these set is certain only within them.
_IN_ORDER = (*_APART, "program", "compound_statement", "variable_assignments")
_BUILTIN = re.compile(
    r"(?:(?:builtin|command|time) +(?:-\S+ +)*)*(?:(source|\.|eval)|(trap|alias)|read|readarray"
    r"|mapfile|getopts|let|(?:printf|wait) +-\w*[vp]|declare|typeset|local|readonly|export|unset"
    r"|time(?= +\w+=))"
    r"(?:(?<=[vp])|\s|$)\s*(.*)",
    re.S,
)
_ONLY_FINDS_PYTHON = re.compile(r"activate\b|conda(\.sh| shell)")
_MENTION = re.compile(r"(?<![\w$])(?<!\$\{)[A-Za-z_]\w*|\b\w+(?=:?=)")
_INDIRECT = re.compile(r"\$\{!|\A.{0,5}\(\(.*\$(\w+|\{\w+\}) *(\+\+|--|[-+]?=[^=])")
_COMPUTING = ("expansion", "arithmetic_expansion", "test_command", "subscript")


def commands_in(script: str, scope: Scope) -> Commands:
    """Each command's words, with the variables that it starts with."""
    parser, source = Parser(Language(tree_sitter_bash.language())), script.encode()
    for end in sorted(_lost_ends(parser.parse(source).root_node), reverse=True):
        source = source[:end] + b";" + source[end:]
    root = parser.parse(source).root_node
    if root.has_error:
        raise UsageError("cannot read --server-args as a shell would; check its quotes")
    return _commands(root, scope, {part.end_byte: _written(part) for part in root.children})


def _lost_ends(node: Node) -> Iterator[int]:
    """The grammar takes a line such as `A=1 B=2` for the start of the next line's command."""
    for child, after in zip_longest(node.children, node.children[1:]):
        yield from _lost_ends(child)
        if node.type == "command" and after and child.end_point.row < after.start_point.row:
            yield child.end_byte


def _commands(node: Node, scope: Scope, writes: Writes) -> Commands:
    first, *kinds = [child.type for child in node.children] or [""]
    is_local = first == "local" and scope.in_function
    if node.type == "variable_assignment" and first == "variable_name":
        scope.values.update([_assigned(node, scope)])
    elif (first in ("export", "unset") or is_local) and "word" not in kinds:  # It has no option.
        _declare(node, scope)
    elif node.type in ("command", "redirected_statement"):
        yield from _command(node, scope, writes)
    elif node.type == "function_definition":  # It may be called at any later point.
        inner = scope.copy(in_function=True)
        later = (names for end, names in writes.items() if end > node.end_byte)
        inner.doubt(_lasting([*{*chain.from_iterable(later)}]))
        yield from _commands(node.named_children[-1], inner, writes)
        scope.doubt(_lasting(_written(node)))
    elif node.type in _IN_ORDER and first != "((" and "||" not in kinds:
        # A command after `&&` runs only if all before it did. What follows the list always does.
        chained = node.type == "list" and node.parent and node.parent.type == "list"
        inner = scope.copy() if node.type in _APART and not chained else scope
        for child in node.children:
            forks = child.next_sibling and child.next_sibling.type in ("&", "|", "|&")
            yield from _commands(child, inner.copy() if forks else inner, writes)
        if inner is not scope:
            scope.doubt(_written(node))
    else:
        scope.doubt(_written(node))
        for child in node.named_children:
            yield from _commands(child, scope.copy(), writes)


def _lasting(names: list[str]) -> list[str]:
    return [*names, ANY] if UNKNOWN.search("".join(names)) else names


def _written(node: Node) -> list[str]:
    """The variables that it might set or unset."""
    text, parent = _text(node), node.parent.type if node.parent else ""
    names = [name for child in node.named_children for name in _written(child)]
    if node.type == "variable_name" and not re.search("expansion|expression|subscript", parent):
        return [text]
    if node.type in _COMPUTING or re.match(r"(for *)?\(\(", text):
        is_element = (parent, node.type) == ("variable_assignment", "subscript")
        if not (is_element or re.search(r"=|\+\+|--", text)):
            return names
        return [unknown(text)] if _INDIRECT.search(text) else names + _MENTION.findall(text)
    if node.type.endswith("command"):
        own = [_text(c) for c in node.children if c.type != "variable_assignment"]
        return names + _set_by(" ".join(own))
    return names


def _set_by(command: str) -> list[str]:
    """Only the shell's own commands can change its variables."""
    if not (found := _BUILTIN.fullmatch(re.sub(r"""["'\\]""", "", command))):
        return []
    runs, defers, rest = found.groups()
    if runs or (not defers and re.search("[$`]", re.sub(r"\b[A-Za-z_]\w*=\S*", "", rest))):
        return [] if _ONLY_FINDS_PYTHON.search(rest) else [unknown(rest if runs else command)]
    aliases = re.match(r"(declare|typeset|local) +(-\w+ +)*-\w*n", command)
    return [ANY] if aliases else _MENTION.findall(rest)


def _assigned(node: Node, scope: Scope) -> tuple[str, str]:
    name, given = _text(node.children[0]), node.child_by_field_name("value")
    value = _expanded(given, scope, quoted=True) if given else ""
    is_array, before = bool(given and given.type == "array"), scope.get(name) or ""
    adds = node.children[1].type == "+="
    if before and (BREAK in before) != is_array and (adds or not is_array):
        return name, unknown(f"${name}")
    value = value if is_array else re.sub(f"{BREAK}+", " ", value.strip(BREAK))
    return name, before + value if adds else value


def _declare(node: Node, scope: Scope) -> None:
    keyword, values = node.children[0].type, dict[str, str]()
    for child in node.named_children:
        if child.children and child.children[0].type == "variable_name":
            values.update([_assigned(child, scope)])
        elif child.type == "variable_name" and keyword == "unset":
            scope.values.pop(_text(child), None)
            scope.exported -= {_text(child)}
        elif child.type == "variable_name" and keyword == "export":
            scope.exported |= {_text(child)}
        else:
            scope.doubt(_written(child) + _set_by(f"{keyword} {_text(child)}"))
    scope.values.update(values)
    scope.exported |= values.keys() if keyword == "export" else set()


def _command(node: Node, scope: Scope, writes: Writes) -> Commands:
    body, rest = node.child_by_field_name("body"), list[str]()
    for redirect in node.children_by_field_name("redirect"):
        scope.doubt(_written(redirect))
        # Words after its file are the command's again.
        after = redirect.children_by_field_name("destination")[1:]
        rest += [word for one in after for word in _words(one, scope)]
    if body:
        yield from ((words + rest, own) for words, own in _commands(body, scope, writes))
        return
    parts = (*node.children_by_field_name("name"), *node.children_by_field_name("argument"))
    words, own = [word for part in parts for word in _words(part, scope)], scope.copy()
    for child in node.named_children:
        if child.type == "variable_assignment":  # The command gets it, and its words do not.
            own.export(*_assigned(child, own))
            scope.doubt(_written(child) if words[:1] in ([], [":"]) else _written(child)[1:])
    yield words + rest, own
    scope.doubt(_set_by(" ".join(map(_text, parts))) or _set_by(plain(" ".join(words + rest))))


def _words(node: Node, scope: Scope) -> list[str]:
    words = _expanded(node, scope, quoted=False).split(BREAK)
    return words if len(words) == 1 and node.type.endswith("string") else [*filter(None, words)]


def _expanded(node: Node, scope: Scope, *, quoted: bool) -> str:
    text = _text(node)
    match node.type:
        case "word" | "number" if not node.children:
            return re.sub(r"\\(.)", r"\1", text)
        case "raw_string":
            return text[1:-1]
        case "string_content":
            return re.sub(r'\\(["\\$`])', r"\1", text)
        case "string":
            return _string(node, scope)
        case "command_name" | "concatenation":
            return "".join(_expanded(part, scope, quoted=quoted) for part in node.children)
        case "array" if not re.search(r"\]\+?=", text):
            items = (part for part in node.named_children if part.type != "comment")
            return BREAK + "".join(_expanded(i, scope, quoted=False) + BREAK for i in items)
        case "simple_expansion" | "expansion" if (value := scope.expand(text)) != unknown(text):
            if quoted:
                return value
            odd = ('"' in text and " " in value) or "IFS" in {*scope.values, *scope.doubted}
            return unknown(text) if odd else re.sub(r"\s+", BREAK, value)
    scope.doubt(_written(node))
    return unknown(text) if node.is_named else text


def _string(node: Node, scope: Scope) -> str:
    """The grammar leaves white space out of a string's parts, so it is taken from between them."""
    source, text, end = node.text or b"", "", 1
    for part in node.named_children:
        own = part.text or b""
        start = part.end_byte - node.start_byte - len(own.lstrip())
        expanded = _expanded(part, scope, quoted=True)
        literal = part.type == "string_content"
        text += source[end:start].decode() + (expanded.lstrip() if literal else expanded)
        end = part.end_byte - node.start_byte
    return text + source[end:-1].decode()


def _text(node: Node) -> str:
    return (node.text or b"").decode()
