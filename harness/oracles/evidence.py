"""Checks that each feature of a case was seen to run."""

from collections.abc import Callable, Sequence
from itertools import chain, pairwise

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.cases.features import feature, features_on
from specdiff.cases.features.graphs import step_needs_a_graph
from specdiff.cases.features.record import Feature
from specdiff.harness.faults import Refused
from specdiff.harness.trace.events import Ended, Event, Planned, Proposed, Ran, Seen, Settled

Events = Sequence[Event]
# True if the feature ran, False if it should have, and None if the case gave it no occasion.
Finding = bool | None


def findings_of(case: Case, events: Events, gpu: str = "") -> dict[str, Finding]:
    """What one rank has seen of each feature."""
    seen = {event.feature for event in events if isinstance(event, Seen)}
    # A single pass sets up its layers itself, so only its switches need evidence.
    wanted = [one for one in features_on(case) if case.is_history or one.is_switch]
    found = {one.name: _evidence_of(one, case, events, seen) for one in wanted}
    for one in wanted:
        if one.optional_if(case, gpu):
            found[one.name] = found[one.name] or None
    if case.is_history:
        found[case.algorithm] = case.algorithm in seen
        found["page_size"] = _plans(events)[0].slots.start == case.page_size
        found["the radix cache"] = "no_radix_cache" in case.switches or _reuses(case, events)
    return found


def feature_without_occasion(*of_ranks: dict[str, Finding]) -> str | None:
    """Raises Refused for a feature that should have run, and did so on no rank."""
    found: dict[str, Finding] = {}
    for name, ran in chain.from_iterable(own.items() for own in of_ranks):
        found[name] = found.get(name) or (found.get(name) if ran is None else ran)
    for name in (name for name, ran in found.items() if ran is False):
        raise Refused(f"{name} never ran", f"the case needs {name}, but it was not seen to run")
    return next((name for name, ran in found.items() if ran is None), None)


def _evidence_of(one: Feature, case: Case, events: Events, seen: set[str]) -> Finding:
    if one.name in _BY_TRACE:
        return _BY_TRACE[one.name](case, events)
    if one.evidence == "oracles" or one.name in seen:
        return True
    idle = any(feature(case, other) for other in one.yields_to)
    lacks_step = one.evidence == "step" and case.is_history and not _steps(events)
    return None if idle or lacks_step else False


def _plans(events: Events) -> list[Planned]:
    return [event for event in events if isinstance(event, Planned)]


def _batches(events: Events) -> list[Ran]:
    return [event for event in events if isinstance(event, Ran)]


def _steps(events: Events) -> list[Ran]:
    return [batch for batch in _batches(events) if batch.requests and not batch.spans]


def _asks(case: Case, batch: Ran, ask: str) -> bool:
    return any(ask in case.requests[request].asks for request in batch.requests)


def _overlaps(case: Case, events: Events) -> Finding:
    """A result is read after the next batch is planned. With a grammar, it is read just before."""
    order = [event for event in events if isinstance(event, Planned | Settled)]
    results = [(a, b) for a, b in pairwise(order) if isinstance(b, Settled)]
    batches = _batches(events)
    only_grammars = all(_asks(case, batch, "grammar") for batch in batches)
    return any(
        (result if only_grammars else before).tick > batch.tick
        for batch, (before, result) in zip(batches, results, strict=False)
        if _asks(case, batch, "grammar") == only_grammars
    )


def _cuts_prefills(case: Case, events: Events) -> Finding:
    sizes = (sum(map(len, b.spans or ())) - len(b.decoding) for b in _batches(events))
    return all(size <= case.prefill_chunk for size in sizes)


def _mixes(case: Case, events: Events) -> Finding:
    if any(batch.decoding for batch in _batches(events)):
        return True
    plans = _plans(events)
    room = 2 * len(case.requests) * (ALGORITHMS[case.algorithm].draft_slots(case) + case.page_size)
    retracted = any(counted.retractions for counted in plans[-1].counters.values())
    if retracted or "logprobs" in case.asks or case.swa_pool or case.pp > 1:
        return None
    prefills = [batch for batch in _batches(events) if batch.spans]
    for step in _steps(events):
        # The prefills between a request's own and its step have left it out.
        own = max(batch.tick for batch in prefills if step.requests[0] in batch.requests)
        between = (batch for batch in prefills if own < batch.tick < step.tick)
        if any(len(plans[batch.tick].free) >= room for batch in between):
            return False
    return None


def _reuses(case: Case, events: Events) -> Finding:
    """A prompt starts from the cache if it shares pages that a running request has put there."""
    plans, started = _plans(events), set[int]()
    for batch in _batches(events):
        first = plans[max(batch.tick - 1, 0)].holdings.get(0)
        locked = first and 0 in plans[batch.tick].holdings and first.from_cache
        for index, span in zip(batch.requests, batch.spans or (), strict=False):
            request = case.requests[index]
            # The last token is always computed, and EAGLE's keys pair each token with the next.
            common = min(request.shared - 1, request.prefix - 2, locked or 0)
            plain = not (case.recurrent or case.swa_pool or request.asks or index in started)
            if plain and common >= case.page_size and not span.start:
                return False
            started.add(index)
    return True


def _has_fewer_window_slots(case: Case, events: Events) -> Finding:
    first = _plans(events)[0]
    return bool(first.window_pool and len(first.window_pool.slots) < len(first.slots))


def _rejects(case: Case, events: Events) -> Finding:
    sampled = any(_asks(case, step, "sampling") and step.width > 1 for step in _steps(events))
    proposes = any(isinstance(event, Seen) and event.feature == "rejection" for event in events)
    return any(isinstance(event, Proposed) for event in events) if sampled else proposes


def _cuts_verifies(case: Case, events: Events) -> Finding:
    """Under overlap, the budget comes from the confidences of two steps before."""
    seen = any(isinstance(event, Seen) and event.feature == "ragged" for event in events)
    steps = _steps(events)[2 * case.overlap :]
    if case.compact and case.small_graphs:  # SGLang packs no batch that exceeds its graphs.
        steps = [step for step in steps if step_needs_a_graph(case, len(step.requests))]
    return seen or (False if steps else None)


def _replays_a_prefill(case: Case, events: Events) -> Finding:
    """Which prefills must replay is a check of the labels."""
    launches = (one for event in events if isinstance(event, Ended) for one in event.launches)
    return any(one.replayed and one.mode == "EXTEND" for one in launches) or None


_BY_TRACE: dict[str, Callable[[Case, Events], Finding]] = {
    "overlap": _overlaps,
    "prefill_chunk": _cuts_prefills,
    "mixed_chunk": _mixes,
    "no_radix_cache": lambda case, events: not any(plan.cached for plan in _plans(events)),
    "scarce_windows": _has_fewer_window_slots,
    "rejection": _rejects,
    "ragged": _cuts_verifies,
    "prefill_graph": _replays_a_prefill,
}
