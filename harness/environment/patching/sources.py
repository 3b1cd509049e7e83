"""Finds the functions that patches name, and patches their files' text, importing nothing."""

import ast
import importlib.util
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import astuple

from specdiff.cases.errors import UsageError
from specdiff.cases.patches import Edit, Patch
from specdiff.harness.environment.patching.edit import Function, patch_function
from specdiff.harness.environment.patching.outline import note_edit, outline_of
from specdiff.harness.names import respelled

Found = tuple[Path, Function]
# Ends the search through modules that import a name from each other.
MAX_HOPS = 16


class NoVariantApplies(Exception):
    """Its `args` say why each variant does not apply."""


def patched_sources(
    patches: Iterable[Patch], sglang_root: Path | None, earlier: Mapping[str, str] | None = None
) -> dict[str, str]:
    """The new text of each changed file, by path. If one patch fails, none is applied.

    `earlier` is a result of this function, on top of which the patches go.
    """
    tree = _SourceTree(sglang_root, earlier or {})
    for patch in patches:
        found = tree.resolve(patch.target.split("."), MAX_HOPS)
        if found is None:
            raise UsageError(
                f"the patch does not apply: there is no function {patch.target!r};"
                " correct the target or choose another --sglang"
            )
        path, function = found
        before = tree.text(path)
        tree.changed[str(path.resolve())] = after = patch_function(before, function, patch)
        note_edit(path, before, after, function)
    return tree.changed


def first_that_applies(
    variants: Iterable[Sequence[Patch]],
    sglang_root: Path | None,
    earlier: Mapping[str, str],
    renamed: Mapping[str, str | None] = {},
) -> tuple[Sequence[Patch], dict[str, str]]:
    """The first variant that applies, and the patched sources. Raises NoVariantApplies."""
    reasons, own = [], list(variants)
    # An adapter file's new names are tried first: the lines that a patch adds may use them too.
    adapted = ([_respelled(patch, renamed) for patch in patches] for patches in own)
    for patches in (*adapted, *own) if renamed else own:
        try:
            return patches, patched_sources(patches, sglang_root, earlier)
        except UsageError as error:
            reasons.append(str(error))
    raise NoVariantApplies(*reasons)


def _respelled(patch: Patch, renamed: Mapping[str, str | None]) -> Patch:
    edits = (Edit(*(respelled(text, renamed) for text in astuple(edit))) for edit in patch.edits)
    target = respelled(patch.target, renamed)
    for old, new in renamed.items():
        if new and not new.isidentifier():  # A module, class or function has moved.
            target = re.sub(rf"^.*\.{old}\b", new.replace(":", "."), target)
    return Patch(target, tuple(edits), respelled(patch.preamble, renamed))


class _SourceTree:
    def __init__(self, sglang_root: Path | None, changed: Mapping[str, str]) -> None:
        self._sglang_root = sglang_root
        self.changed = dict(changed)

    def text(self, path: Path) -> str:
        changed = self.changed.get(str(path.resolve()))
        return changed or importlib.util.decode_source(path.read_bytes())

    def resolve(self, dotted: list[str], hops: int) -> Found | None:
        if not hops or not all(part.isidentifier() for part in dotted):
            return None
        for length in range(len(dotted) - 1, 0, -1):
            if path := self._module_file(dotted[:length]):
                scope = outline_of(path, self.text(path)).body
                return self._find(dotted[:length], path, scope, dotted[length:], hops)
        return None

    def _module_file(self, module: list[str]) -> Path | None:
        if module[0] == "sglang" and self._sglang_root:
            roots = [self._sglang_root / "sglang"]
        elif module[0] != "__main__" and (spec := importlib.util.find_spec(module[0])):
            folders = spec.submodule_search_locations or [(spec.origin or "").removesuffix(".py")]
            roots = [Path(folder) for folder in folders]
        else:
            return None
        stems = [root.joinpath(*module[1:]) for root in roots]
        files = (file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")))
        return next((file for file in files if file.is_file()), None)

    def _find(
        self, module: list[str], path: Path, scope: list[ast.stmt], names: list[str], hops: int
    ) -> Found | None:
        name, *rest = names
        for node in reversed(list(_statements(scope))):
            if isinstance(node, Function) and node.name == name and not rest:
                return path, node
            if isinstance(node, ast.ClassDef) and node.name == name and rest:
                bases = ([*module, *ast.unparse(base).split("."), *rest] for base in node.bases)
                inherited = filter(None, (self.resolve(base, hops - 1) for base in bases))
                return self._find(module, path, node.body, rest, hops) or next(inherited, None)
            if isinstance(node, ast.ImportFrom):
                package = ".".join(module if path.name == "__init__.py" else module[:-1])
                for alias in node.names:
                    if (alias.asname or alias.name) == name:
                        relative = "." * node.level + (node.module or "")
                        origin = importlib.util.resolve_name(relative, package).split(".")
                        return self.resolve([*origin, alias.name, *rest], hops - 1)
        return None


def _statements(scope: list[ast.stmt]) -> Iterable[ast.stmt]:
    for node in scope:
        if isinstance(node, ast.If | ast.Try):
            yield from _statements(node.orelse + node.body)
        else:
            yield node
