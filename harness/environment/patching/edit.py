"""Applies a patch to a module's text, with the rules of SGLang's `source_patcher`."""

import ast
import difflib
import functools

from specdiff.cases.errors import UsageError
from specdiff.cases.patches import Edit, Patch

Function = ast.FunctionDef | ast.AsyncFunctionDef


def span_of(node: ast.stmt) -> range:
    """Its line numbers, with those of its decorators."""
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or node.lineno) + 1)


def patch_function(source: str, function: Function, patch: Patch) -> str:
    lines = source.split("\n")
    start, end = span_of(function)[0] - 1, function.end_lineno
    own = lines[start:end]
    for edit in patch.edits:
        own = _apply(own, edit, patch.target, start + 1)
    first = _check(own, start, patch.target).body[0]
    if patch.preamble.strip():
        at = first.lineno - 1 - start
        own[at:at] = _indented(patch.preamble, " " * first.col_offset)
        _check(own, start, patch.target)
    return "\n".join([*lines[:start], *own, *lines[end:]])


@functools.lru_cache(maxsize=8)
def parsed(source: str) -> ast.Module:
    """Parses a module. Cached, since each target and each variant looks at the same text."""
    return ast.parse(source)


def _check(own: list[str], start: int, target: str) -> Function:
    """Checks that the patched lines are still a function, and returns it. Compiles only those."""
    opening = ["if True:"] if own and own[0][:1].isspace() else []
    source = "\n".join([*[""] * (start - len(opening)), *opening, *own])
    try:
        compile(source, target, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UsageError(f"the patched {target} is not Python: {error}; mend the edit") from error
    if not (found := [n for n in ast.walk(ast.parse(source)) if isinstance(n, Function)]):
        raise UsageError(f"the patched {target} is no longer a function; mend the edit")
    return min(found, key=lambda node: node.lineno)


def _indented(text: str, indent: str) -> list[str]:
    return [indent + line if line.strip() else "" for line in text.strip().splitlines()]


def _apply(lines: list[str], edit: Edit, target: str, first_line: int) -> list[str]:
    wanted = [line.strip() for line in edit.match.strip().splitlines()]
    if not wanted:
        raise UsageError(f"an edit of {target} has an empty match; quote the lines to change")
    if sum(bool(text.strip()) for text in (edit.replacement, edit.prepend, edit.append)) > 1:
        raise UsageError(f"an edit of {target} may have only one of replacement, prepend, append")
    bare = [line.strip() for line in lines]
    windows = [bare[at : at + len(wanted)] for at in range(max(1, len(bare) - len(wanted) + 1))]
    found = [at for at, window in enumerate(windows) if window == wanted]
    if len(found) > 1:
        raise UsageError(f"{wanted[0]!r} occurs {len(found)} times in {target}; match more lines")
    if not found:
        texts = [" ".join(window) for window in windows]
        nearest = difflib.get_close_matches(" ".join(wanted), texts, n=1, cutoff=0)[0]
        raise UsageError(
            f"the patch does not apply: {target} has no {' '.join(wanted)[:200]!r}; nearest is line"
            f" {first_line + texts.index(nearest)}, {nearest[:200]!r}; update the match or choose"
            " another --sglang"
        )
    start, end = found[0], found[0] + len(wanted)
    indent = lines[start][: len(lines[start]) - len(lines[start].lstrip())]
    kept = lines[start:end] if edit.prepend.strip() or edit.append.strip() else []
    before, after = (_indented(t, indent) for t in (edit.prepend, edit.append + edit.replacement))
    return [*lines[:start], *before, *kept, *after, *lines[end:]]
