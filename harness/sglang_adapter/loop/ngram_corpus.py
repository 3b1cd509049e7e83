"""Builds SGLang's own n-gram corpus, which is C++ for the host, on a machine without CUDA."""

import hashlib
import os
import sys
from pathlib import Path
from typing import Any

import tvm_ffi.cpp

from specdiff.harness.environment.sglang_source import cache_dir
from specdiff.harness.names import find_module


def build(name: str, *, cpp_files: list[str], **_: object) -> Any:
    """Stands in for SGLang's `load_jit`, which links every module with CUDA."""
    jit = find_module("sglang.kernels.jit") or find_module("sglang.jit_kernel")
    assert jit
    root = Path(next(iter(jit.__path__)))
    sources = [root / "csrc" / file for file in cpp_files]
    texts = b"".join(file.read_bytes() for file in sorted(sources[0].parent.iterdir()))
    folder = (
        cache_dir() / "host" / hashlib.sha256(texts + tvm_ffi.__version__.encode()).hexdigest()[:16]
    )
    if (library := folder / f"{name}.so").exists() and (folder / "built").exists():
        return tvm_ffi.load_module(str(library))
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    module = tvm_ffi.cpp.load(
        name,
        cpp_files=list(map(str, sources)),
        extra_cflags=["-std=c++20", "-O0"],
        extra_include_paths=[str(root / "include")],
        build_directory=str(folder),
    )
    (folder / "built").touch()
    return module
