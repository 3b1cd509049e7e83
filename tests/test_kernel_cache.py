"""A cache that is stale or damaged is rebuilt, and the rest of it is kept."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from specdiff.cases import UsageError
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.environment import kernel_cache
from specdiff.harness.environment.kernel_cache import KernelCache, cache_key, cache_variables
from specdiff.harness.kernels import flashinfer_build, shared_bindings
from specdiff.harness.lane import Lane

DAMAGE = {
    "changed": lambda file: file.write_bytes(b"kernal"),
    "cut short": lambda file: file.write_bytes(b"ker"),
    "missing": lambda file: file.unlink(),
    "never recorded": lambda file: file.with_name("more.so").write_bytes(b"k"),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A cache that a finished run has left, with two kernels."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache = KernelCache("key")
    cache.open()
    for name in ("one", "two"):
        (cache.folder / "jit" / name).mkdir(parents=True)
        for file in ("kernel.so", "build.ninja"):
            (cache.folder / "jit" / name / file).write_bytes(b"kernel")
    cache.note(["one", "two"])
    cache.close()
    return cache.folder


def reopened(folder):
    """The kernels that are left, and whether the first is still taken to be built."""
    cache = KernelCache("key")
    cache.open()
    cache.close()
    return sorted(path.name for path in folder.glob("jit/*")), cache.has("one")


def test_a_restored_cache_is_kept_whatever_its_files_times(folder):
    for file in folder.rglob("*"):
        os.utime(file, (1, 1))
    assert reopened(folder) == (["one", "two"], True)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_kernel_is_removed(folder, damage):
    DAMAGE[damage](folder / "jit" / "one" / "kernel.so")
    assert reopened(folder) == (["two"], False)


@pytest.mark.parametrize("text", ["", "[1]", '{"../../outside/file": "0"}'])
def test_with_a_wrong_manifest_nothing_is_trusted_and_nothing_outside_is_removed(folder, text):
    (outside := folder.parents[1] / "outside").mkdir()
    (folder / "manifest.json").write_text(text)
    assert reopened(folder) == ([], False)
    assert outside.exists()


def test_a_run_leaves_alone_what_another_is_still_compiling(folder):
    first = KernelCache("key")
    first.open()
    (folder / "jit" / "three").mkdir()
    (folder / "jit" / "three" / "kernel.so").write_bytes(b"ker")
    assert reopened(folder)[0] == ["one", "three", "two"]
    (folder / "jit" / "three" / "kernel.so").write_bytes(b"kernel")
    first.close()
    assert reopened(folder)[0] == ["one", "three", "two"]


def test_a_cache_that_cannot_be_written_gets_one_line(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with pytest.raises(UsageError, match="Not a directory; set XDG_CACHE_HOME"):
        KernelCache("key").open()


def test_the_key_follows_the_gpu_and_the_versions(monkeypatch):
    def key(architecture=Architecture.HOPPER, sglang="1.0.1", commit="", **changed):
        versions = {"specdiff": "0.1", "flashinfer-python": "0.7"} | changed
        monkeypatch.setattr(kernel_cache, "package_versions", versions.copy)
        return cache_key(Lane("real", architecture), SimpleNamespace(version=sglang, commit=commit))

    others = {key(Architecture.SM120), key(sglang="1.0.2"), key(**{"flashinfer-python": "0.8"})}
    assert len(others - {key()}) == 3
    assert key(specdiff="0.2") == key()
    assert key(sglang="0.0.0.dev+a", commit="a") == key(sglang="0.0.0.dev+b", commit="b") != key()


def test_a_patch_to_fa4_gets_kernels_of_its_own(tmp_path):
    plain = cache_variables(tmp_path, {})
    assert cache_variables(tmp_path, {"/sglang/srt/backend.py": "x"}) == plain
    assert cache_variables(tmp_path, {"/flash_attn/cute/mask.py": "x"}) != plain


def program(path, text):
    path.write_text(f"#!{sys.executable}\n{text}")
    path.chmod(0o755)
    return str(path)


def test_flashinfer_builds_again_only_if_a_source_has_changed(tmp_path, monkeypatch):
    program(tmp_path / "ninja", "print('kernel.o: #deps 1\\n    kernel.cu')")
    monkeypatch.setenv("PATH", str(tmp_path))
    (source := tmp_path / "kernel.cu").write_text("old")
    (tmp_path / "build.ninja").write_text("rules")
    builds = []

    def build():
        flashinfer_build._digest.cache_clear()
        flashinfer_build.by_content(lambda *_: builds.append(1))(tmp_path, tmp_path / "build.ninja")
        return len(builds)

    assert build() == 1
    source.write_text("old")
    assert build() == 1
    source.write_text("new")
    assert build() == 2


COMPILER = """
import pathlib, sys
words = sys.argv
if "-E" in words:
    sys.exit(print("# 1", words[-1] + "\\n" + open(words[-1]).read()))
source, output, deps = (pathlib.Path(words[words.index(f) + 1]) for f in ("-c", "-o", "-MF"))
output.write_text(source.read_text() + " from " + source.parent.name)
deps.write_text(f"{output}: header.h")
"""


def test_a_binding_is_compiled_once_for_each_text_and_set_of_flags(tmp_path):
    compiler = program(tmp_path / "nvcc", COMPILER)

    def compiled(module, text, flag="-O3", name="xqa_binding.cu"):
        (folder := tmp_path / module).mkdir()
        (folder / name).write_text(text)
        files = ("-MF", folder / "deps", "-c", folder / name, "-o", folder / "object")
        launcher = (sys.executable, "-IS", shared_bindings.__file__, tmp_path / "shared")
        subprocess.run([*launcher, compiler, flag, f"-DNAME={module}", *files], check=True)
        assert (folder / "deps").read_text() == f"{folder / 'object'}: header.h"
        return (folder / "object").read_text()

    assert compiled("a", "x") == compiled("b", "x") == "x from a"
    assert compiled("c", "y") == "y from c"
    assert compiled("d", "x", flag="-O0") == "x from d"
    assert compiled("e", "x", name="kernel.cu") == "x from e"
