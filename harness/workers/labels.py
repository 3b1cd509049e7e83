"""Checks that what ran is what a result would claim: its backend, its kernel and its graphs."""

from collections.abc import Collection, Sequence

from specdiff.cases.case import Case
from specdiff.cases.graphs import prefill_needs_a_graph, step_needs_a_graph
from specdiff.cases.histories import passes_in
from specdiff.harness.backends.markers import captures_draft_extend
from specdiff.harness.backends.record import NO_KERNEL, Backend
from specdiff.harness.device.sightings import FUSED_KDA_VERIFY, TARGETS_VERIFY, Sighting
from specdiff.harness.faults import Refused
from specdiff.harness.oracles.history.events import Ran
from specdiff.harness.sglang_adapter import releases
from specdiff.reference.modes import Mode


def false_of_history(
    backend: Backend, case: Case, seen: Collection[Sighting], batches: Sequence[Ran]
) -> str | None:
    """What is untrue of any pass of a history that passed the oracles."""
    if backend.lends_its_draft(case):
        seen = [sighting for sighting in seen if "FlashAttentionBackend" not in sighting.classes]
    steps = [batch for batch in batches if batch.requests and not batch.spans]
    prefills = [batch for batch in batches if batch.spans]
    graphed_steps = [step for step in steps if step_needs_a_graph(case, len(step.requests))]
    for one in (passes := passes_in(case)):
        mode = one.mode
        name = "DECODE" if one.grows_branches else mode.name  # SGLang has no mode for drafting.
        if not (own := [sighting for sighting in seen if sighting.mode == name]):
            if prefills if mode == Mode.EXTEND else _any_runs(one, steps):
                return f"the history needed {mode}, but no such pass was seen"
            continue
        graphed = mode.record.graphs and _any_runs(one, graphed_steps)
        if mode == Mode.DRAFT_EXTEND_V2:
            graphed = graphed and _captures_draft_extend(backend.serving(one), case)
        alike = [other for other in passes if other.mode == mode]
        if untrue := false_of_pass(backend, one, own, graphed=graphed, alike=alike):
            return untrue
    if graphed_steps and [s.replayed for s in seen if s.mode == TARGETS_VERIFY] == [False]:
        raise _never_replayed("the target's verify")
    plain = (batch for batch in prefills if not batch.decoding)
    needed = any(prefill_needs_a_graph(case, b.requests, b.spans or ()) for b in plain)
    if needed and Sighting("EXTEND", replayed=True) not in seen:
        raise _never_replayed("a prefill")
    return None


def _any_runs(one: Case, steps: Sequence[Ran]) -> bool:
    """Whether one of these steps drafts deep enough to need this pass."""
    drafts = {Mode.DRAFT_DECODE: 2, Mode.DECODE: 2, Mode.DRAFT_EXTEND_V2: 1}.get(one.mode, 0)
    return any(min(step.width - 1, one.most_steps) >= drafts for step in steps)


def _never_replayed(what: str) -> Refused:
    message = f"the case says graph, but no graph of {what} was replayed"
    return Refused(f"no replay of {what}", message)


def false_of_pass(
    backend: Backend,
    case: Case,
    seen: Collection[Sighting],
    *,
    graphed: bool,
    alike: Sequence[Case] = (),
) -> str | None:
    """What is untrue of a pass that passed the oracles. An unused graph raises Refused.

    `alike` has other passes that were seen under the same mode, as a block draft's and a verify.
    """
    serving = backend.serving(case)
    if graphed and seen and not any(sighting.replayed for sighting in seen):
        raise _never_replayed(case.mode)
    if not serving.kernel:
        return None
    launches = sorted(sighting for sighting in seen if sighting.kernel)
    claim = f"the case says {serving.name}, but"
    allowed = {kernel for one in (case, *alike) for kernel in serving.kernels_for(one)}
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
    own = backend.classes[-case.mla :][:1]
    named = any(releases.shows(captures_draft_extend(name)) for name in own)
    return named and "eager_draft_extend" not in case.switches
