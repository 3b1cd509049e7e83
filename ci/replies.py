"""A plan or its outcome, as a comment in SGLang's form or as a GitHub job matrix."""

import json
import math
import shlex
from collections.abc import Iterable, Mapping, Sequence

from specdiff.cases.markdown import code, one_line
from specdiff.ci.comments import CaseJob, Job
from specdiff.ci.gpu_classes import GPU_CLASSES, TRIED_ON_HARDWARE, GPUClass
from specdiff.ci.registry import Registration, total_seconds

SHARD_SECONDS = 300
PASSED, FAILED, SKIPPED, NOT_TESTED = "passed", "failed", "nothing ran", "not tested"


def summed_up(outcomes: Iterable[str]) -> str:
    seen = set(outcomes)
    return next((outcome for outcome in (FAILED, NOT_TESTED, PASSED) if outcome in seen), SKIPPED)


def block(
    gpu_class: GPUClass, jobs: Sequence[Job], note: str, outcomes: Mapping[Job, str] | None = None
) -> str:
    """The part of a reply for one GPU class. Unlike in SGLang's replies, a tick means passed."""
    seen = set((outcomes or {}).values())
    mark = {PASSED: "✅", FAILED: "❌"}.get(summed_up(seen), "⚠️") if seen else "📋"
    if gpu_class.gpus and gpu_class.architecture not in TRIED_ON_HARDWARE and "real" not in note:
        note += "; specdiff has not been run on this hardware"
    heading = f"{mark} `{gpu_class.label}` ({_count(jobs)}): {note}"
    lines = [_line(job, outcomes[job] if outcomes else "") for job in jobs]
    return "\n".join([heading, "```", *lines, "```"])


def _line(job: Job, outcome: str) -> str:
    if isinstance(job, CaseJob):
        stored = job.stored
        what, notes = f"case {stored.case.id} on {stored.backend}", [stored.case.mode, outcome]
    else:
        words = filter(None, ["python3", f"registered/{job.path}", job.selector])
        what, notes = shlex.join(words), [job.stage, outcome]
    # On one line, so that a name from a stored file cannot close the fence.
    return f"{one_line(what)}  # {one_line(', '.join(filter(None, notes)))}"


def footer(tested: str, gaps: Iterable[str]) -> str:
    return "\n".join([code(tested), *(f"⚠️ {NOT_TESTED}: {code(gap)}" for gap in gaps)])


def unserved_line(gpu_class: GPUClass, jobs: Sequence[Job]) -> str:
    return f"⚠️ `{gpu_class.label}` ({_count(jobs)}): {NOT_TESTED}, since it has no runner."


def _count(jobs: Sequence[Job]) -> str:
    return f"{len(jobs)} test{'' if len(jobs) == 1 else 's'}"


def error_line(asked: str, reason: str) -> str:
    return f"⛔ {code(asked)}: {code(reason)}"


def matrix(jobs: Iterable[tuple[GPUClass, str]]) -> str:
    """A GitHub job matrix as JSON, with a job for each pair of a class and a shard."""
    include = [
        {
            "gpu_class": gpu_class.label,
            "runs_on": gpu_class.runs_on,
            "device": "cuda" if gpu_class.gpus else "cpu",
            "shard": shard,
        }
        for gpu_class, shard in jobs
    ]
    return json.dumps({"include": include})


def shards_for(chosen: Sequence[Registration]) -> list[tuple[GPUClass, str]]:
    jobs = []
    for gpu_class in GPU_CLASSES:
        own = [registration for registration in chosen if registration.gpu_class == gpu_class]
        count = min(len(own), math.ceil(total_seconds(own) / SHARD_SECONDS))
        jobs += [(own[0].gpu_class, f"{index}/{count}") for index in range(1, count + 1)]
    return jobs
