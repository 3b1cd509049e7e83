"""Makes this process run patched text in place of the files on disk."""

import importlib.util
import linecache
import os
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

from specdiff.harness.environment.patching.swap import swap_code
from specdiff.harness.hooks import patch_library

ACTS_FOR_CODE_UNDER_TEST = True
_from_disk = SourceFileLoader.get_code
_installed: dict[str, str] = {}


def install_sources(sources: dict[str, str]) -> None:
    """Installs patched texts in place of any earlier ones. Their bytecode is never cached.

    Patching a module's text also reaches Triton kernels and decorated code.
    """
    changed = [p for p in {*sources, *_installed} if sources.get(p) != _installed.get(p)]
    loaded = _loaded_files() if changed else {}
    texts = {}
    for path in (path for path in changed if path in loaded):
        on_disk = importlib.util.decode_source(Path(path).read_bytes())
        texts[loaded[path]] = _installed.get(path, on_disk), sources.get(path, on_disk)
        _show(loaded[path], sources.get(path, on_disk))
    swap_code(texts)
    _installed.clear()
    _installed.update(sources)
    if sources:
        patch_library(SourceFileLoader, get_code=_get_code)


def _loaded_files() -> dict[str, str]:
    modules = list(sys.modules.values())
    files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    return {os.path.realpath(file): file for file in files if isinstance(file, str)}


def _get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
    text = _installed.get(os.path.realpath(loader.path))
    if text is None:
        return _from_disk(loader, fullname)
    _show(loader.path, text)
    return compile(text, loader.path, "exec", dont_inherit=True)


def _show(path: str, text: str) -> None:
    # Triton and tracebacks read source through linecache, which keeps entries with no mtime.
    linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
