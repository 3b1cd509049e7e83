"""Asks the SGLang under test what a launch command would serve."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from specdiff.cases.errors import UsageError
from specdiff.cases.patches import load_patches
from specdiff.cases.serving.records import Answer, Question, Served
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.environment.adapter_file import load_adapter_file
from specdiff.harness.environment.patching.sources import patched_sources
from specdiff.harness.environment.sglang_source import OLDER_RELEASE, find_sglang
from specdiff.harness.lane import Lane
from specdiff.harness.workers.messages import Setup
from specdiff.reports.options import Target

# With these, SGLang would import or fetch whatever the pasted text names.
_LOADING_CODE = ("EXTERNAL", "PLUGIN", "PLATFORM", "MODELSCOPE", "PATCH")


def resolve_all(
    questions: Sequence[Question], target: Target, architecture: Architecture
) -> list[Answer]:
    """One process answers all, since importing SGLang's models takes most of the time."""
    for question in questions:
        _require_trust(question)
    sglang, sources, adapter_file, notes = find_sglang(target.sglang), {}, None, []
    if "def mambaish_config(" in sglang.text("configs/hybrid_arch.py"):
        patches = [patch for path in target.patches for patch in load_patches(Path(path))]
        sources = patched_sources(patches, sglang.root)
        adapter_file = load_adapter_file(target.adapter, sglang.root)
    else:
        notes = [f"SGLang {OLDER_RELEASE} resolves it, since {sglang.version} is too old to ask"]
        sglang = find_sglang(OLDER_RELEASE)
    setup = Setup(Lane("emulated", architecture), (), str(sglang.root), adapter_file=adapter_file)
    with tempfile.TemporaryDirectory() as scratch:
        reply = Path(scratch) / "answers.json"
        done = subprocess.run(
            [sys.executable, "-P", "-m", "specdiff.harness.workers.resolver", str(reply)],
            input=msgspec.json.encode((setup, sources, questions)),
            capture_output=True,
            env={**os.environ, "TMPDIR": scratch},
        )
        if not reply.exists():
            last = "".join(done.stderr.decode(errors="replace").splitlines()[-1:])
            raise UsageError(f"SGLang {sglang.version} cannot resolve a deployment here: {last}")
        answers = msgspec.json.decode(reply.read_bytes(), type=list[Answer])
    return [
        msgspec.structs.replace(a, notes=(*notes, *a.notes)) if isinstance(a, Served) else a
        for a in answers
    ]


def _require_trust(question: Question) -> None:
    for name in () if question.trust_remote_code else question.launch.variables:
        if any(word in name for word in _LOADING_CODE) and "DISPATCH" not in name:
            raise UsageError(
                f"{name} makes SGLang load code from elsewhere; leave it out, or pass"
                " --trust-remote-code to specdiff itself"
            )
