"""Makes this process import patched text in place of the files on disk."""

import linecache
import os
from importlib.machinery import SourceFileLoader
from types import CodeType


def install_sources(sources: dict[str, str]) -> None:
    """Must come before the modules are imported. No bytecode of them is read or written.

    Patching the module, not the live function, also reaches Triton kernels and decorated code.
    """
    from_disk = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        path = loader.path
        text = sources.get(os.path.realpath(path))
        if text is None:
            return from_disk(loader, fullname)
        # Triton and tracebacks read source through linecache, which keeps entries with no mtime.
        linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
        return compile(text, path, "exec", dont_inherit=True)

    if sources:
        SourceFileLoader.get_code = get_code  # type: ignore[assignment]
