"""Runs the commands of one version of specdiff, from its source and with caches of its own."""

import io
import os
import site
import subprocess
import sys
import tarfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from specdiff import harness
from specdiff.cases.errors import UsageError
from specdiff.harness.environment.kernel_cache import cache_variables

OWN_SOURCE = Path(harness.__path__[0]).resolve().parent
_PACKAGES = ("cases", "ci", "harness", "reference", "registered", "reports")


class Finished(NamedTuple):
    seconds: float
    code: int
    output: str


def source_of(version: str, scratch: Path) -> Path:
    """A folder of specdiff's source: the one named, or that commit of this checkout."""
    if (Path(version) / "harness").is_dir():
        return Path(version).resolve()
    command = ["git", "-C", str(OWN_SOURCE), "archive", "--end-of-options", version]
    if (archived := subprocess.run(command, capture_output=True)).returncode:
        raise UsageError(f"--against {version} is neither a folder of specdiff nor a commit of it")
    with tarfile.open(fileobj=io.BytesIO(archived.stdout)) as packed:
        packed.extractall(scratch, filter="data")
    return scratch


def own_commit() -> str:
    command = ["git", "-C", str(OWN_SOURCE), "describe", "--always", "--dirty", "--exclude=*"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or "this version"


class Version:
    def __init__(self, scratch: Path, source: Path, options: Sequence[str]) -> None:
        """Each command gets the `options`, and this Python's packages."""
        (scratch / "specdiff").mkdir(parents=True)
        for package in _PACKAGES:
            (scratch / "specdiff" / package).symlink_to(source / package)
        (cli,) = (source / "harness").rglob("cli.py")
        module = ".".join(cli.relative_to(source).with_suffix("").parts)
        self._command = [sys.executable, "-P", "-c", f"from specdiff.{module} import main; main()"]
        self.scratch, self._options = scratch, options

    def run(self, command: str, *words: str, cache: str, log: Path, limit: int = 0) -> Finished:
        """Commands that name the same `cache` share one, which starts empty."""
        interrupting = ["timeout", "--signal=INT", "--kill-after=10", str(limit)] if limit else []
        started = time.monotonic()
        with log.open("w+", encoding="utf-8", errors="replace") as output:
            done = subprocess.run(
                [*interrupting, *self._command, command, *self._options, *words],
                env=self._environment(cache),
                stdout=output,
                stderr=subprocess.STDOUT,
            )
            output.seek(0)
            return Finished(time.monotonic() - started, done.returncode, output.read().strip())

    def _environment(self, cache: str) -> dict[str, str]:
        """Each cache is a home folder of its own, where every library starts from nothing."""
        unset = {*cache_variables(Path(), {}), "XDG_CACHE_HOME", "SGLANG_DEBUG_REVERT_PR"}
        unset.add("PYTHONDONTWRITEBYTECODE")  # Each worker would compile a checkout anew.
        (home := self.scratch / cache).mkdir(exist_ok=True)
        import_path = (str(self.scratch), os.getenv("PYTHONPATH"))
        return {name: value for name, value in os.environ.items() if name not in unset} | {
            "HOME": str(home),
            "PYTHONUSERBASE": site.getuserbase(),
            "PYTHONPATH": os.pathsep.join(filter(None, import_path)),
        }
