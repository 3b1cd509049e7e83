"""Asks an SGLang something in a process of its own, which imports it and then ends."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from specdiff.cases.errors import UsageError
from specdiff.cases.patches import load_patches
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.environment.adapter_file import load_adapter_file
from specdiff.harness.environment.patching.sources import patched_sources
from specdiff.harness.lane import Lane
from specdiff.harness.workers.messages import Setup, Survey
from specdiff.reports.options import Target


def ask(program: str, root: Path, target: Target, lane: Lane, answer: Any, *more: object) -> Any:
    """Runs a module of `workers` on the tree at `root`, with the target's patches and adapter."""
    patches = [patch for path in target.patches for patch in load_patches(Path(path))]
    setup = Setup(lane, ("fa3",), str(root), adapter_file=load_adapter_file(target.adapter, root))
    with tempfile.TemporaryDirectory() as scratch:
        reply = Path(scratch) / "answer.json"
        done = subprocess.run(
            [sys.executable, "-P", "-m", f"specdiff.harness.workers.{program}", str(reply)],
            input=msgspec.json.encode((setup, patched_sources(patches, root), *more)),
            capture_output=True,
            env={**os.environ, "TMPDIR": scratch},
        )
        if not reply.exists():
            last = "".join(done.stderr.decode(errors="replace").splitlines()[-1:])
            raise UsageError(f"the SGLang in {root} cannot be loaded here: {last}")
        return msgspec.json.decode(reply.read_bytes(), type=answer)


def survey_of(root: Path, target: Target) -> Survey:
    survey: Survey = ask("surveyor", root, target, Lane("emulated", Architecture.HOPPER), Survey)
    return survey
