"""One folder for everything that is compiled on a GPU, which CI can save and restore."""

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock

from specdiff.cases.errors import UsageError
from specdiff.cases.files import write_json
from specdiff.harness.environment.machine import package_versions
from specdiff.harness.environment.sglang_source import SGLangSource, cache_dir
from specdiff.harness.lane import Lane

# Each library keeps its own cache, in the subfolder that its variable names.
_SUBFOLDERS = {
    "SGLANG_CACHE_DIR": "sglang",
    "SGLANG_JIT_CACHE_DIR": "jit",
    "TVM_FFI_CACHE_DIR": "tvm-ffi",
    "FLASHINFER_WORKSPACE_BASE": "flashinfer",
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "CUDA_CACHE_PATH": "cuda",
}
_FA4_VARIABLES = ("SGLANG_CUTE_AOT_CACHE_DIR", "FLASH_ATTENTION_CUTE_DSL_CACHE_DIR")
_MANIFEST, _BUILT = "manifest.json", "built"


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def cache_key(lane: Lane, sglang: SGLangSource | None) -> str:
    """Names the versions that compiled code depends on."""
    versions = package_versions()
    del versions["specdiff"]
    # A checkout's version changes with each commit, and each library notices a changed source.
    version = "none" if not sglang else "checkout" if sglang.commit else sglang.version
    return f"{lane.architecture}-sglang-{version}-{digest_of(versions)}"


def cache_variables(folder: Path, sources: Mapping[str, str]) -> dict[str, str]:
    """The environment that makes a worker's libraries use the folder."""
    # FA4's cache is keyed on its files, which a patch in memory leaves unchanged.
    patched = sorted(text for path, text in sources.items() if "/cute/" in path)
    return {
        **{name: str(folder / subfolder) for name, subfolder in _SUBFOLDERS.items()},
        **dict.fromkeys(_FA4_VARIABLES, str(folder / f"fa4-{digest_of(patched)}")),
        "FLASH_ATTENTION_CUTE_DSL_CACHE_ENABLED": "1",
        "TRITON_STORE_BINARY_ONLY": "1",
    }


def lock_file(kernel: str) -> str:
    """In a worker, the file that is locked while this forecast kernel is being compiled."""
    return f"{os.environ['SGLANG_CACHE_DIR']}-{digest_of(kernel)}.lock"


class KernelCache:
    """The folder. The first run to open it removes damaged files; the last to close lists all."""

    def __init__(self, key: str) -> None:
        self.folder = cache_dir() / "kernels" / key
        self._gate = FileLock(f"{self.folder}.gate")
        self._users: int | None = None  # a file on which each run holds a shared lock
        self._checked: dict[tuple[str, int, int], str] = {}

    def open(self) -> None:
        if self._users is not None:
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._gate:
                self._users = os.open(f"{self.folder}.users", os.O_CREAT | os.O_RDWR)
                if _lock_alone(self._users):
                    self._repair()
                fcntl.flock(self._users, fcntl.LOCK_SH)
        except OSError as error:
            message = f"cannot write {self.folder}: {error.strerror}; set XDG_CACHE_HOME"
            raise UsageError(message) from error

    def close(self) -> None:
        if self._users is not None:
            with self._gate:
                if _lock_alone(self._users):
                    write_json(self.folder / _MANIFEST, self._digests())
                os.close(self._users)
            self._users = None

    def has(self, kernel: str) -> bool:
        """Whether a run has compiled this forecast kernel into the folder."""
        return (self.folder / _BUILT / digest_of(kernel)).exists()

    def note(self, kernels: Iterable[str]) -> None:
        (self.folder / _BUILT).mkdir(exist_ok=True)
        for kernel in kernels:
            (self.folder / _BUILT / digest_of(kernel)).write_text(kernel)

    def _repair(self) -> None:
        try:
            manifest = (self.folder / _MANIFEST).read_bytes()
            recorded = msgspec.json.decode(manifest, type=dict[str, str])
        except (OSError, msgspec.DecodeError):
            recorded = {}
        found = self._digests()
        # A file that was never recorded comes from a run that was killed, and may be cut short.
        wrong = [name for name in {*recorded, *found} if recorded.get(name) != found.get(name)]
        # A kernel's files lie together in one folder, and are of no use apart.
        damaged = {Path(name).parent for name in wrong} & {Path(name).parent for name in found}
        for folder in (*damaged, Path(_BUILT)) if wrong else ():
            shutil.rmtree(self.folder / folder, ignore_errors=True)

    def _digests(self) -> dict[str, str]:
        def digest(path: str) -> str:
            with suppress(OSError):  # A compiler that is being killed may remove its files.
                status = os.stat(path)
                if (state := (path, status.st_size, status.st_mtime_ns)) not in self._checked:
                    self._checked[state] = hashlib.sha256(Path(path).read_bytes()).hexdigest()
                return self._checked[state]
            return ""

        walked = [(top, names) for top, _, names in os.walk(self.folder) if top != str(self.folder)]
        paths = [
            f"{top}/{name}" for top, names in walked for name in names if "lock" not in name[-5:]
        ]
        with ThreadPoolExecutor() as threads:
            digests = list(threads.map(digest, paths))
        named = zip((os.path.relpath(path, self.folder) for path in paths), digests, strict=True)
        return {name: digest for name, digest in named if digest}


def _lock_alone(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
