"""What a git checkout of SGLang adds to a run: its own ledger, and the base of its changes."""

import io
import os
import shutil
import tarfile
import tempfile
import time
from pathlib import Path

from filelock import FileLock

from specdiff.ci.changes import archive, fork_point
from specdiff.harness.environment.sglang_source import cache_dir

LEDGER_NAME = "specdiff-known.yaml"
KEPT_SECONDS = 7 * 24 * 3600


def top_of(root: Path) -> Path:
    """The top of a checkout, which is above `python/`."""
    return root.parent if root.name == "python" else root


def own_files(root: Path, name: str) -> list[Path]:
    """The file of this name at the top of the checkout, if it exists."""
    return [path for path in [top_of(root) / name] if path.exists()]


def export_base(root: Path, base: str) -> Path:
    """Unpacks the `sglang` package as it was when the branch left `base`; returns the folder."""
    commit, bases = fork_point(root, base), cache_dir() / "bases"
    bases.mkdir(parents=True, exist_ok=True)
    with FileLock(bases / ".lock"):
        if not (bases / commit).exists():
            with tempfile.TemporaryDirectory(dir=bases) as scratch:
                with tarfile.open(fileobj=io.BytesIO(archive(root, commit, "sglang"))) as packed:
                    packed.extractall(Path(scratch, "tree"), filter="tar")
                Path(scratch, "tree").rename(bases / commit)
        os.utime(bases / commit)
        for folder in bases.glob("[!.]*"):
            if time.time() - folder.stat().st_mtime > KEPT_SECONDS:
                shutil.rmtree(folder)
    return bases / commit


def has_rust_sources(root: Path) -> bool:
    """Whether SGLang would build its radix tree with cargo, in the middle of a case."""
    return (root.parent / "rust" / "Cargo.toml").is_file()
