"""A lint rule: only harness/hooks.py may change a module, a class or a function of other code."""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ALLOWED = Path("harness/hooks.py")
# The process's own settings, which belong to no code under test.
_SETTINGS = re.compile(r"os\.environ|sys\.(?!modules)|tempfile\.|torch\.backends|linecache\.")
_LOOKED_UP = re.compile(r"(import_module|find_module|resolve_name|\btype)\(|\.__(class|dict)__\b")
_PATCHES = re.compile(
    r"((unittest\.)?mock\.)?patch(\.(object|dict|multiple))?\(|(setattr|delattr)\((?!self\b)"
)
_NAMESPACE = re.compile(r"(sys\.modules|vars\(.*\)|.*\.__dict__)\.(update|pop|setdefault)$")


def patches_in(text: str) -> Iterator[ast.expr]:
    nodes = list(ast.walk(ast.parse(text)))
    imports = [n for n in nodes if isinstance(n, ast.Import | ast.ImportFrom)]
    foreign = (n for n in imports if not str(getattr(n, "module", "")).startswith("specdiff."))
    imported = {one.asname or one.name.partition(".")[0] for n in foreign for one in n.names}
    functions = {n.name for n in nodes if isinstance(n, ast.FunctionDef)}

    def is_foreign(node: ast.Attribute | ast.Subscript) -> bool:
        place = ast.unparse(node).removeprefix("vars(")
        found = re.split(r"\W", place)[0] in imported or _LOOKED_UP.search(ast.unparse(node.value))
        return bool(found) and not _SETTINGS.match(place)

    for node in nodes:
        match node:
            case ast.Call() if _PATCHES.match(ast.unparse(node)):
                yield node
            case ast.Attribute() | ast.Subscript():
                changes = not isinstance(node.ctx, ast.Load) or _NAMESPACE.match(ast.unparse(node))
                if changes and is_foreign(node):
                    yield node
            case ast.Assign([ast.Attribute(owner) as target, *_], value):
                is_code = isinstance(value, ast.Lambda) or ast.unparse(value) in functions
                if is_code and ast.unparse(owner) != "self":
                    yield target


def main(folders: list[str]) -> int:
    files = (file for folder in folders for file in sorted(Path(folder).rglob("*.py")))
    found = [
        f"{file}:{node.lineno}: use a hook of {ALLOWED} for {ast.unparse(node)[:60]}"
        for file in files
        if file != ALLOWED
        for node in patches_in(file.read_text("utf-8"))
    ]
    sys.stdout.writelines(f"{line}\n" for line in found)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
