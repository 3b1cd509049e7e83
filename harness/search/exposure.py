"""The known issues in whose regions a deployment lies, and a flag that takes it out of each."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from specdiff.cases.features import SWITCHES, feature
from specdiff.cases.known import KnownIssue
from specdiff.cases.where import Where
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.waivers.review import covering
from specdiff.harness.workers.messages import Job
from specdiff.reports.options import Search

# What each flag does to a case. Those that cost the least come first.
_REMEDIES: dict[str, dict[str, Any]] = {
    "--dtype bfloat16": {"dtype": "bfloat16"},
    "SGLANG_ENABLE_OVERLAP_PLAN_STREAM=0": {"late_tree": False},
    "SGLANG_RAGGED_VERIFY_MODE=static": {"compact": False, "ragged": False},
    "--page-size 1": {"page_size": 1},
    "--speculative-eagle-topk 1": {"topk": 1},
    "--disable-prefill-cuda-graph": {"prefill_graph": False},
    "--disable-hybrid-swa-memory": {"swa_pool": False, "swa_target": False},
    "--kv-cache-dtype bfloat16": {"kv_dtype": "auto"},
    "dropping --speculative-adaptive": {"adaptive": False},
    "dropping --speculative-use-rejection-sampling": {"rejection": False},
    "dropping --enable-mixed-chunk": {"mixed_chunk": False},
    "--chunked-prefill-size -1": {"prefill_chunk": 0},
    "--disable-overlap-schedule": {"overlap": False},
    "dropping --disable-overlap-schedule": {"overlap": True},
    "--disable-decode-cuda-graph": {"execution": "eager"},
    "--attn-dp-size 1": {"dp_attention": False, "dp_ranks": 2},
}
_HEADS = {"q_heads", "kv_heads", "head_dim", "v_head_dim"}
_OTHER_BACKENDS = ("fa3", "trtllm_mha", "trtllm_mla", "flashinfer", "fa4", "triton")


def describe_exposure(
    engine: Engine, jobs: Sequence[Job], search: Search, untested: Collection[str]
) -> Iterator[str]:
    """A deployment runs real kernels, so their issues count even where the run is emulated."""
    narrowed = search.modes or search.where or any(part.overridden for part in search.parts)
    whole = not (untested or narrowed)
    version = engine.sglang.version if engine.sglang else ""
    live = [
        issue
        for issue in engine.ledger
        if issue in engine.liveness.possible
        or (issue.kernels == "real" and issue.is_live(version, engine.lane.architecture, "real"))
    ]
    reached: dict[str, list[Job]] = {}
    for job in jobs:
        for issue in covering(job, live):
            if _speaks_for_the_deployment(job, issue):
                reached.setdefault(issue.id, []).append(job)
    if reached:
        count = f"{len(reached)} known issue{'' if len(reached) == 1 else 's'}"
        yield f"exposed to {count}" if whole else f"exposed to at least {count}"
    elif whole:
        yield "exposed to no known issues"
    else:
        yield "exposure to known issues: unknown, since not all of the deployment was looked at"
    for issue in (issue for issue in live if issue.id in reached):
        yield f"  {issue.id}: {issue.title}\n    {_way_out(engine, issue, reached[issue.id], jobs)}"


def _speaks_for_the_deployment(job: Job, issue: KnownIssue) -> bool:
    """Whether what puts the job in the issue's region is the deployment's, and not a toy's."""
    case, named = job.case, Where.parse(issue.where).fields
    if case.is_history:
        return case.mode in issue.modes
    if case.recurrent:
        return "state" in named
    # One condition serves all of a region's backends. Signatures tell them apart.
    own = [signature for signature in issue.signatures if signature.backend == job.backend]
    applies = not own or any(signature.applies_to(job.backend, case) for signature in own)
    return applies and not (case.few_marks and named & _HEADS)


def _way_out(engine: Engine, issue: KnownIssue, reached: list[Job], jobs: Sequence[Job]) -> str:
    architecture, where = engine.lane.architecture, Where.parse(issue.where)
    for flag, changes in _REMEDIES.items():
        changed = [Job(job.backend, job.case.replace(**changes)) for job in reached]
        fields = changes.keys() & where.fields
        leaves = any(not where.allows(name, feature(changed[0].case, name)) for name in fields)
        refusals = (engine.backend(job.backend).refusal(job.case, architecture) for job in changed)
        if leaves and not any(refusals):
            return f"avoided by {flag}"
    for name in sorted(where.excludes_zero & SWITCHES.keys()):
        for flag, value in SWITCHES[name].flags.items():
            return f"avoided by {'dropping ' if value else ''}--{flag.replace('_', '-')}"
    passes = [job.case for job in jobs if not job.case.is_history]
    for backend in map(engine.backend, _OTHER_BACKENDS):
        refuses = any(backend.refusal(case, architecture) for case in passes)
        if passes and backend.name not in issue.backends and not refuses:
            return f"avoided by --attention-backend {backend.name}"
    if all(job.case.is_history or job.case.judged_mode.speculative for job in reached):
        return "no flag avoids it, short of dropping --speculative-algorithm"
    return "no flag avoids it"
