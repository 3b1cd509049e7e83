"""Reads and runs the file with which a user adapts specdiff to a branch of SGLang."""

import ast
import runpy
from pathlib import Path

import msgspec

from specdiff.cases.errors import UsageError, unknown
from specdiff.cases.files import read_text
from specdiff.harness.environment.checkouts import own_files
from specdiff.harness.environment.used_names import may_be_composed, mentioned_words
from specdiff.harness.faults import describe


class AdapterFile(msgspec.Struct, frozen=True):
    path: str
    text: str  # Warm workers and cached outcomes serve only the same text.
    renamed: dict[str, str | None]

    def run(self) -> None:
        """Runs the file, and then its `adapt()` if it has one. Only workers do this."""
        try:
            runpy.run_path(self.path).get("adapt", lambda: None)()
        except Exception as error:
            raise UsageError(f"{self.path} raised {describe(error)}; mend it") from error


def load_adapter_file(given: str | None, root: Path) -> AdapterFile | None:
    """The given file, else the checkout's own. `RENAMED` is read without running any code."""
    paths = [Path(given)] if given else own_files(root, "specdiff_adapter.py")
    if not paths:
        return None
    path, text, renamed = paths[0], read_text(paths[0]), {}
    try:
        for node in ast.parse(text).body:
            match node:
                case ast.Assign([ast.Name("RENAMED")], value) | ast.AnnAssign(
                    ast.Name("RENAMED"), value=ast.expr() as value
                ):
                    renamed = msgspec.convert(ast.literal_eval(value), dict[str, str | None])
    except SyntaxError as error:
        raise UsageError(f"{path}:{error.lineno} is not Python: {error.msg}; mend it") from error
    except (ValueError, TypeError, msgspec.ValidationError) as error:
        raise UsageError(f'{path}: write RENAMED as a literal, {{"old": "new"}}') from error
    known = mentioned_words() if renamed else set()
    if strangers := sorted(key for key in renamed.keys() - known if not may_be_composed(key)):
        raise UsageError(f"{path}: {unknown('key of RENAMED', strangers[0], sorted(known))}")
    return AdapterFile(str(path), text, renamed)
