"""Lets FlashInfer reuse a module that was built on another machine from the same sources.

ninja goes by modification times, so a fresh install would make it rebuild a restored cache.
"""

import hashlib
import json
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path


def by_content(run_ninja: Callable[..., None]) -> Callable[..., None]:
    """Wraps FlashInfer's `run_ninja`, which then runs only if an input's content has changed."""

    def run(workdir: Path, ninja_file: Path, *args: object, **kwargs: object) -> None:
        record = ninja_file.with_name("inputs.json")
        if record.exists():
            inputs = json.loads(record.read_text())
            if all(_digest(path) == digest for path, digest in inputs.items()):
                return
            for built in (record, *ninja_file.parent.glob("*.o")):
                built.unlink()
        run_ninja(workdir, ninja_file, *args, **kwargs)
        command = ["ninja", "-C", str(workdir), "-f", str(ninja_file), "-t", "deps"]
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        paths = {str(workdir / line.strip()) for line in listing.splitlines() if line[:1] == " "}
        if paths:
            record.write_text(json.dumps({p: _digest(p) for p in (str(ninja_file), *paths)}))

    return run


@cache
def _digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest() if Path(path).exists() else ""
