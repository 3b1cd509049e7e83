"""Finds the SGLang to test: the installed one, a checkout, or a release fetched into the cache."""

import base64
import hashlib
import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from filelock import FileLock
from msgspec.structs import replace
from packaging.version import Version

from specdiff.cases.errors import UsageError
from specdiff.harness.environment.releases import LAST_RELEASE_WITH, NEWEST, is_older
from specdiff.reference.modes import Mode
from specdiff.reports.options import Target

DEFAULT_RELEASE = NEWEST.version
# Every group and fix also works on this one.
OLDER_RELEASE = "0.5.17"
OLDEST_RELEASE = "0.5.12.post1"
_CODE = (".py", ".cu", ".cuh", ".cc", ".cpp", ".h", ".hpp", ".so")
_RELEASE = re.compile(r"v?(\d+(\.\d+)+(rc\d+|\.post\d+)?)")


@dataclass(frozen=True)
class SGLangSource:
    root: Path  # the folder that holds the `sglang` package
    version: str

    @cached_property
    def commit(self) -> str:
        """A checkout's commit, with `-dirty` if the package has changes; empty for a release."""

        def git(*words: str) -> str:
            command = ["git", "--no-optional-locks", "-C", str(self.root / "sglang"), *words]
            return subprocess.run(command, capture_output=True, errors="replace").stdout.strip()

        # An environment may lie within some other project's checkout.
        if not shutil.which("git") or not git("ls-files", "--", "srt/server_args.py"):
            return ""
        dirty = "-dirty" if git("status", "--porcelain", "--", ".") else ""
        return git("rev-parse", "--verify", "--quiet", "HEAD") + dirty

    @property
    def edited_commit(self) -> str:
        """The commit under a checkout's uncommitted changes; empty if it has none."""
        return self.commit.removesuffix("-dirty") if self.commit.endswith("-dirty") else ""

    @cached_property
    def unchanged(self) -> bool:
        """Whether it is an installed release, each of whose modules is as pip recorded it."""
        installs = importlib.metadata.distributions(name="sglang", path=[str(self.root)])
        files = (file for install in installs for file in install.files or ())
        modules = [f for f in files if f.parts[0] == "sglang" and f.suffix == ".py"]
        return bool(modules) and all(map(_is_as_recorded, modules))

    def text(self, path: str) -> str:
        """The text of a file under `sglang/srt`; empty if there is none."""
        file = self.root / "sglang" / "srt" / path
        return file.read_text(encoding="utf-8") if file.exists() else ""

    def absent_modes(self) -> frozenset[Mode]:
        files = ("forward_mode.py", "forward_batch_info.py")
        source = "".join(self.text(f"model_executor/{name}") for name in files)
        present = set(map(str.lower, re.findall(r"^ +(\w+) = (?:auto\(\)|\d+)", source, re.M)))
        if not is_older(self.root):
            present |= set(Mode) - LAST_RELEASE_WITH.keys()
        elif "def publish(" in self.text("runtime_context.py"):
            present |= {Mode.LOOP, Mode.SAMPLING}
        return frozenset(mode for mode in Mode if mode not in {*present, Mode.DRAFT_DECODE})

    def toggles(self) -> dict[str, str]:
        """The YAML of SGLang's own reverts, by pull request."""
        source = self.text("debug_utils/pr_fix_toggle.py")
        return dict(re.findall(r'^\w+_(\d+) = """(.*?)"""', source, re.M | re.S))


def _is_as_recorded(file: importlib.metadata.PackagePath) -> bool:
    if not (file.hash and Path(str(file.locate())).exists()):
        return False
    digest = hashlib.new(file.hash.mode, file.read_binary()).digest()
    return base64.urlsafe_b64encode(digest).rstrip(b"=").decode() == file.hash.value


@cache
def content_of(folder: Path) -> str:
    """A digest of the code in a folder."""
    digest = hashlib.sha256()
    for file in sorted(path for path in folder.rglob("*") if path.suffix in _CODE):
        if file.is_file():
            digest.update(bytes(file.relative_to(folder)) + b"\0" + file.read_bytes() + b"\0")
    return digest.hexdigest()


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "specdiff"


def takes_default_release(target: Target) -> bool:
    return target.sglang is None and not _installed()


def with_release_for(target: Target, modes: Iterable[Mode]) -> Target:
    """Moves the target to an older release, if it uses the default and that lacks a mode."""
    older = [LAST_RELEASE_WITH[mode] for mode in modes if mode in LAST_RELEASE_WITH]
    if not older or not takes_default_release(target):
        return target
    return replace(target, sglang=min(older, key=Version))


def find_sglang(choice: str | None) -> SGLangSource:
    """The SGLang that --sglang names. Fetches a release that is not in the cache yet."""
    source = locate_sglang(choice)
    if not source.root.exists():
        _fetch(source.version, source.root)
    return source


def locate_sglang(choice: str | None) -> SGLangSource:
    """As `find_sglang`, but fetches nothing, so the root may not exist yet."""
    installed = _installed()
    if choice is None and installed:
        return installed
    choice = choice or DEFAULT_RELEASE
    if root := _package_parent(Path(os.path.expanduser(choice))):
        return SGLangSource(root, _version_in(root))
    if not (release := _RELEASE.fullmatch(choice)):
        raise UsageError(
            f"--sglang {choice!r} holds no sglang package; give a checkout's folder,"
            f" or a release such as {DEFAULT_RELEASE}"
        )
    if installed and installed.version == release[1]:
        return installed
    return SGLangSource(cache_dir() / "sglang" / release[1], release[1])


def published_releases() -> list[str]:
    """The releases that specdiff can drive, oldest first. Without an index, the cached ones."""
    command = [sys.executable, "-m", "pip", "index", "versions", "sglang"]
    listing = subprocess.run(command, capture_output=True, text=True).stdout
    cached = (path.name for path in (cache_dir() / "sglang").glob("*"))
    names = {*re.split(r"[,\s]+", listing.partition("Available versions:")[2]), *cached}
    releases = [name for name in names if _RELEASE.fullmatch(name)]
    return sorted((r for r in releases if Version(r) >= Version(OLDEST_RELEASE)), key=Version)


def _installed() -> SGLangSource | None:
    spec = importlib.util.find_spec("sglang")
    if spec is None or spec.origin is None:
        return None
    root = Path(spec.origin).parent.parent
    return SGLangSource(root, _version_in(root))


def _package_parent(path: Path) -> Path | None:
    parents = [path, path / "python", *([path.parent] if path.name == "sglang" else [])]
    return next((p.resolve() for p in parents if (p / "sglang" / "srt").is_dir()), None)


def _version_in(root: Path) -> str:
    for distribution in importlib.metadata.distributions(name="sglang", path=[str(root)]):
        return distribution.version
    stamp = root / "sglang" / "_version.py"
    stated = stamp.exists() and re.search(r"version = ['\"](.+)['\"]", stamp.read_text())
    return stated[1] if stated and not stated[1].startswith("0.0.0") else "unknown"


def _fetch(release: str, root: Path) -> None:
    if importlib.util.find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install", "--no-compile"]
    elif uv := shutil.which("uv"):
        installer = [uv, "pip", "install", "--python", sys.executable]
    else:
        raise UsageError(f"fetching SGLang {release} takes pip or uv; or pass --sglang PATH")
    try:
        root.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{root}.lock"), tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            if root.exists():  # Another process fetched it while this one waited.
                return
            print(f"fetching SGLang {release} into {root}", file=sys.stderr)
            target = Path(scratch) / "site"
            options = ["--no-deps", "--only-binary=:all:", f"--target={target}"]
            command = [*installer, *options, f"sglang=={release}"]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                errors = [line for line in done.stderr.splitlines() if "error" in line.lower()]
                raise UsageError(
                    f"cannot fetch SGLang {release} ({''.join(errors[-1:])[:200]});"
                    " check the release, the network and the Python (SGLang has wheels for"
                    " 3.11 to 3.13), or pass --sglang PATH"
                )
            target.rename(root)
    except OSError as error:
        raise UsageError(f"cannot write {root}: {error.strerror}; set XDG_CACHE_HOME") from error
