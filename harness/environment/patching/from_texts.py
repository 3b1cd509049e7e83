"""Turns two texts of a module into patches of its functions."""

import ast
import copy
import difflib
from collections.abc import Iterator

from specdiff.cases.errors import UsageError
from specdiff.cases.patches import Edit, Patch
from specdiff.harness.environment.patching.edit import Function, parsed, patch_function, span_of


def patches_between(module: str, present: str, wanted: str) -> list[Patch]:
    """Patches that give each function of `present` the code that it has in `wanted`.

    What only `present` has stays. What only `wanted` has at its top goes into the functions that
    use it. Any other difference is refused.
    """
    now, then = _members_of(present), _members_of(wanted)
    lost = {key: node for key, node in then.items() if key not in now}
    patches, text = [], present
    for name, function in then.items():
        if name in lost or ast.dump(function) == ast.dump(now[name]):
            continue
        if not isinstance(function, Function) or "#" in name:
            raise _beyond_a_patch(module, function)
        old = _lines(present, now[name])
        edits = tuple(_edits(old, _lines(wanted, function)))
        patch = Patch(f"{module}.{name}", edits)
        text = patch_function(text, _function(text, name), patch)
        if ast.dump(_function(text, name)) != ast.dump(function):
            raise UsageError(f"no patch gives {patch.target} its old code; write that by hand")
        preamble = "\n".join(map(ast.unparse, _used(function, lost)))
        patches.append(Patch(patch.target, edits, preamble))
    _require_restored(module, now, then, lost)
    return patches


def kept_members(module: str, present: str, wanted: str) -> list[str]:
    """What only `present` has in a class that both have. It may override what is inherited."""
    now, then = _members_of(present), _members_of(wanted)
    classes = {key.partition(".")[0] for key in then}
    added = (key for key, node in now.items() if key not in then and node.col_offset)
    return [
        f"{module}.{key[:100]}" for key in added if key.partition(".")[0] in classes and "." in key
    ]


def _members_of(text: str) -> dict[str, ast.stmt]:
    """A patch reaches the last member of a name. Earlier ones get a number."""
    members: dict[str, ast.stmt] = {}
    for key, node in _members(parsed(text).body):
        if key in members and isinstance(node, Function):
            members[f"{key}#{sum(other.startswith(f'{key}#') for other in members)}"] = members[key]
        members[key] = node
    return members


def _members(body: list[ast.stmt], owner: str = "") -> Iterator[tuple[str, ast.stmt]]:
    """Each function by its dotted name, and each other statement or heading by its code."""
    for node in body:
        if isinstance(node, ast.ClassDef | ast.If):
            heading = copy.copy(node)
            vars(heading).update(body=[ast.Pass()], orelse=[])
            yield owner + ast.unparse(heading), heading
        if isinstance(node, ast.ClassDef):
            yield from _members(node.body, f"{owner}{node.name}.")
        elif isinstance(node, ast.If | ast.Try):
            if ast.unparse(getattr(node, "test", node)) != "TYPE_CHECKING":
                yield from _members(node.orelse + node.body, owner)
        elif isinstance(node, Function):
            yield owner + node.name, node
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                one = copy.copy(node)
                one.names = [alias]
                yield ast.unparse(one), one
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            yield owner + ast.unparse(node), node


def _function(text: str, name: str) -> Function:
    found = _members_of(text)[name]
    assert isinstance(found, Function)
    return found


def _bound(node: ast.stmt) -> set[str]:
    if isinstance(node, Function):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}


def _used(user: ast.stmt, lost: dict[str, ast.stmt]) -> list[ast.stmt]:
    """The lost statements that `user` needs, each after those that it needs in turn."""
    names = {node.id for node in ast.walk(user) if isinstance(node, ast.Name)}
    direct = {key: node for key, node in lost.items() if names & _bound(node)}
    rest = {key: node for key, node in lost.items() if key not in direct}
    return list(dict.fromkeys(n for node in direct.values() for n in (*_used(node, rest), node)))


def _require_restored(
    module: str, now: dict[str, ast.stmt], then: dict[str, ast.stmt], lost: dict[str, ast.stmt]
) -> None:
    """Refuses a lost statement that a patch cannot bring back for all of its users."""
    kept = [node for key, node in then.items() if key in now]
    changed = [n for key, n in then.items() if key in now and ast.dump(n) != ast.dump(now[key])]
    restored = {node for function in changed for node in _used(function, lost)}
    # A default or a decorator is worked out before the function's first line runs.
    headings = [
        ast.Expr(part)
        for function in changed
        if isinstance(function, Function)
        for part in (*function.decorator_list, *function.args.defaults, *function.args.kw_defaults)
        if part
    ]
    outside = [*(node for node in kept if node not in changed), *headings]
    for key, node in lost.items():
        imported = isinstance(node, ast.Import | ast.ImportFrom)
        if any(_used(user, {key: node}) for user in outside):
            raise _beyond_a_patch(module, node)
        if imported and node not in restored:
            continue
        constant = isinstance(getattr(node, "value", None), ast.Constant)
        same_each_call = imported or constant or isinstance(node, Function)
        if node.col_offset or not (same_each_call and node in restored):
            raise _beyond_a_patch(module, node)


def _beyond_a_patch(module: str, node: ast.stmt) -> UsageError:
    return UsageError(
        f"the fix changes {module} outside its functions, or in one that no patch can name, at"
        f" {ast.unparse(node).splitlines()[0][:100]!r}; leave that hunk out of a diff"
    )


def _lines(text: str, function: ast.stmt) -> list[str]:
    return text.split("\n")[span_of(function)[0] - 1 : function.end_lineno]


def _edits(old: list[str], new: list[str]) -> Iterator[Edit]:
    """One edit for each changed run of lines, widened until its match occurs once."""
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    lines = list(old)
    for kind, old_start, old_end, start, end in matcher.get_opcodes():
        if kind == "equal":
            continue
        stop = start + old_end - old_start
        after = [*lines[:start], *new[start:end], *lines[stop:]]
        while not _fits(lines, lines[start:stop], after[start:end]):
            if not start and stop >= len(lines):
                break
            start, stop, end = (start - 1, stop, end) if start else (0, stop + 1, end + 1)
            while stop < len(lines) and not _ends_with_code(lines[start:stop], after[start:end]):
                stop, end = stop + 1, end + 1
        indent = _indent(lines[start])
        yield Edit(*(_dedented(part, indent) for part in (lines[start:stop], after[start:end])))
        lines = after


def _fits(lines: list[str], match: list[str], replacement: list[str]) -> bool:
    """A patch trims its texts, and indents all new lines from where the match begins."""
    if not (match and match[0].strip() and _ends_with_code(match, replacement)):
        return False
    indents = [_indent(line) for line in replacement if line.strip()]
    aligned = not replacement or (
        replacement[0].strip() and indents[0] == min(indents) == _indent(match[0])
    )
    bare, wanted = [line.strip() for line in lines], [line.strip() for line in match]
    places = sum(bare[at : at + len(wanted)] == wanted for at in range(len(bare)))
    return bool(aligned) and places == 1


def _ends_with_code(*texts: list[str]) -> bool:
    return all(not text or text[-1].strip() for text in texts)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _dedented(lines: list[str], indent: int) -> str:
    return "\n".join(line[min(indent, _indent(line)) :].rstrip() for line in lines)
