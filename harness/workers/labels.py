"""Checks that what ran is what a result would claim: its backend, its kernel and its graphs."""

from collections.abc import Collection, Sequence

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.cases.features.disaggregation import OF_PREFILL
from specdiff.cases.features.graphs import prefill_needs_a_graph, step_needs_a_graph
from specdiff.cases.histories import passes_in
from specdiff.harness.backends.markers import captures_draft_extend
from specdiff.harness.backends.record import NO_KERNEL, Backend
from specdiff.harness.cluster.agreement import from_all_ranks
from specdiff.harness.cluster.processes import Link
from specdiff.harness.device.launches import TARGETS_VERIFY
from specdiff.harness.faults import Refused
from specdiff.harness.lane import Lane
from specdiff.harness.names import renamed
from specdiff.harness.oracles.evidence import feature_without_occasion, findings_of
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.trace.events import Launched, Ran
from specdiff.harness.trace.log import Trace
from specdiff.reference.modes import Mode

_OF_DECODING = ("overlap", *ALGORITHMS)  # A prefill server cannot vouch for these.


def idle_feature(case: Case, trace: Trace, lane: Lane) -> str | None:
    """A feature that had no occasion on any rank. One that should have run raises Refused."""
    found = findings_of(case, trace.events, lane.architecture if lane.real else "")
    served = any(isinstance(event, Ran) and event.requests for event in trace.events)
    prefills = Link.now and Link.now.place.role == "prefill"
    if prefills or (Link.now and not served):
        # It had no occasion for most.
        found = {name: ran for name, ran in found.items() if ran or (served and name in OF_PREFILL)}
    if prefills:
        found = {name: ran for name, ran in found.items() if name not in _OF_DECODING}
    return feature_without_occasion(*from_all_ranks(found))


def label_mismatch(
    backend: Backend, case: Case, seen: Collection[Launched], batches: Sequence[Ran]
) -> str | None:
    """Checks that the requested backend and graphs ran in each kind of pass of a history."""
    if backend.draft_runs_on_fa3(case):
        seen = [launch for launch in seen if "FlashAttentionBackend" not in launch.classes]
    steps = [batch for batch in batches if batch.requests and not batch.spans]
    prefills = [batch for batch in batches if batch.spans]
    graphed_steps = [step for step in steps if step_needs_a_graph(case, len(step.requests))]
    for one in (passes := passes_in(case)):
        mode = one.mode
        name = "DECODE" if one.grows_branches else mode.name  # SGLang has no mode for drafting.
        if case.has_peers and not (prefills if mode == Mode.EXTEND else steps):
            continue  # It has only kept the other ranks company.
        if not (own := [launch for launch in seen if launch.mode == name]):
            if prefills if mode == Mode.EXTEND else _any_runs(one, steps):
                return f"the history needed {mode}, but no such pass was seen"
            continue
        graphed = mode.record.graphs and _any_runs(one, graphed_steps)
        if mode == Mode.DRAFT_EXTEND_V2:
            graphed = graphed and _captures_draft_extend(backend.serving(one), case)
        alike = [other for other in passes if other.mode == mode]
        if mismatch := label_mismatch_in_pass(backend, one, own, graphed=graphed, alike=alike):
            return mismatch
    check_graphs(case, seen, batches)
    return None


def check_graphs(case: Case, seen: Collection[Launched], batches: Sequence[Ran]) -> None:
    """Raises Refused if the target's verify or prefill should have replayed a graph."""
    steps = [batch for batch in batches if batch.requests and not batch.spans]
    graphed_steps = [step for step in steps if step_needs_a_graph(case, len(step.requests))]
    prefills = [batch for batch in batches if batch.spans]
    if graphed_steps and [s.replayed for s in seen if s.mode == TARGETS_VERIFY] == [False]:
        raise _never_replayed("the target's verify")
    plain = (batch for batch in prefills if not batch.decoding)
    needed = any(prefill_needs_a_graph(case, b.requests, b.spans or ()) for b in plain)
    if needed and Launched("EXTEND", replayed=True) not in seen:
        raise _never_replayed("a prefill")


def _any_runs(one: Case, steps: Sequence[Ran]) -> bool:
    """Whether one of these steps drafts deep enough to need this pass."""
    drafts = {Mode.DRAFT_DECODE: 2, Mode.DECODE: 2, Mode.DRAFT_EXTEND_V2: 1}.get(one.mode, 0)
    return any(min(step.width - 1, one.most_steps) >= drafts for step in steps)


def _never_replayed(what: str) -> Refused:
    message = f"the case says graph, but no graph of {what} was replayed"
    return Refused(f"no replay of {what}", message)


def label_mismatch_in_pass(
    backend: Backend,
    case: Case,
    seen: Collection[Launched],
    *,
    graphed: bool,
    alike: Sequence[Case] = (),
) -> str | None:
    """Checks that the requested backend and kernel ran. An unused graph raises Refused.

    `alike` has other passes that were seen under the same mode, as a block draft's and a verify.
    """
    serving = backend.serving(case)
    if graphed and seen and not any(launch.replayed for launch in seen):
        raise _never_replayed(case.mode)
    if not serving.kernel:
        return None
    launches = sorted(launch for launch in seen if launch.kernel)
    claim = f"the case says {serving.name}, but"
    allowed = {kernel for one in (case, *alike) for kernel in serving.kernels_for(one)}
    for launch in launches:
        if set(launch.classes).isdisjoint((*serving.classes, *map(renamed.get, serving.classes))):
            return f"{claim} {launch.classes[0]} ran its {case.mode}"
        if launch.kernel not in allowed:
            return f"{claim} its {case.mode} launched {launch.kernel}, not {serving.kernel}"
    if not launches and NO_KERNEL not in allowed:
        return f"{claim} its {case.mode} never launched {serving.kernel}"
    return None


def _captures_draft_extend(backend: Backend, case: Case) -> bool:
    own = backend.classes[-1:] if case.mla else backend.classes[:1]
    named = any(releases.shows(captures_draft_extend(name)) for name in own)
    return named and "eager_draft_extend" not in case.switches
