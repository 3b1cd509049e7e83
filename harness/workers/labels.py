"""Checks that what ran is what a result would claim: its backend, its kernel and its graphs."""

from collections.abc import Collection

from specdiff.cases.case import Case
from specdiff.cases.histories import passes_in
from specdiff.harness.backends.record import NO_KERNEL, Backend
from specdiff.harness.backends.signs import Sign
from specdiff.harness.device.sightings import FUSED_KDA_VERIFY, TARGETS_VERIFY, Sighting
from specdiff.harness.sglang_adapter import releases
from specdiff.reference.modes import Mode


def false_of_history(backend: Backend, case: Case, seen: Collection[Sighting]) -> str | None:
    """What is untrue of any pass of a history that passed the oracles."""
    if backend.lends_its_draft(case):
        seen = [sighting for sighting in seen if "FlashAttentionBackend" not in sighting.classes]
    graphs = case.execution == "graph" and not case.may_lack_graphs
    for one in passes_in(case):
        mode = one.mode
        name = "DECODE" if one.grows_branches else mode.name  # SGLang has no mode for drafting.
        own = [sighting for sighting in seen if sighting.mode == name]
        graphed = graphs and mode.record.graphs
        if mode == Mode.DRAFT_EXTEND_V2:
            graphed = graphed and _captures_draft_extend(backend.serving(one), case)
        if own and (untrue := false_of_pass(backend, one, own, graphed=graphed)):
            return untrue
    if graphs and [s.replayed for s in seen if s.mode == TARGETS_VERIFY] == [False]:
        return "the case says graph, but no graph of the target's verify was replayed"
    return None


def false_of_pass(
    backend: Backend, case: Case, seen: Collection[Sighting], *, graphed: bool
) -> str | None:
    """What is untrue of a pass that passed the oracles."""
    serving = backend.serving(case)
    if graphed and seen and not any(sighting.replayed for sighting in seen):
        return f"the case says graph, but no graph of {case.mode} was replayed"
    if not serving.kernel:
        return None
    launches = sorted(sighting for sighting in seen if sighting.kernel)
    claim, allowed = f"the case says {serving.name}, but", serving.kernels_for(case)
    for launch in launches:
        if set(launch.classes).isdisjoint(serving.classes):
            return f"{claim} {launch.classes[0]} ran its {case.mode}"
        if launch.kernel not in allowed:
            return f"{claim} its {case.mode} launched {launch.kernel}, not {serving.kernel}"
    if not launches and NO_KERNEL not in allowed:
        return f"{claim} its {case.mode} never launched {serving.kernel}"
    return None


def false_of_switches(case: Case, seen: Collection[Sighting]) -> str | None:
    """What is untrue of a single pass's switches."""
    if "fused_kda_verify" in case.switches and all(s.mode != FUSED_KDA_VERIFY for s in seen):
        return "the case says fused_kda_verify, but SGLang ran the unfused kernels"
    return None


def _captures_draft_extend(backend: Backend, case: Case) -> bool:
    """Whether SGLang's draft worker names this backend among those whose extend it captures."""
    worker, own = "srt/speculative/eagle_worker_v2.py", backend.classes[-case.mla :][:1]
    named = any(releases.shows(Sign(worker, name)) for name in own)
    return named and "eager_draft_extend" not in case.switches
