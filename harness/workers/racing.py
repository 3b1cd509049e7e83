"""Fails a history that has a race, and plays it again to see what the race can do."""

from collections import Counter
from collections.abc import Callable

from specdiff.harness.faults import HarnessFault, Violation
from specdiff.harness.oracles.history.races import race_violation
from specdiff.harness.trace.events import Raced
from specdiff.harness.trace.log import Trace


def check_races(trace: Trace, judge: Callable[[Counter[str], Trace], object]) -> None:
    """Call it last: any other failure would be blamed on the delay."""
    if race := next((event for event in trace.events if isinstance(event, Raced)), None):
        raise race_violation(race, _harm(race, judge))


def _harm(race: Raced, judge: Callable[[Counter[str], Trace], object]) -> str:
    from specdiff.harness.sglang_adapter.loop.streams import watch  # It needs SGLang.

    late = f"with {race.first.stream} delayed"
    watch.delay_the_late_stream()
    try:
        judge(Counter(), Trace())
    except (Violation, HarnessFault) as harm:
        return f"{late}, the history fails: {str(harm).splitlines()[0]}"
    if not (watch.delay and watch.delay.has_swapped):
        return f"specdiff could not play it {late}"
    return f"{late}, this history's outputs stay the same"
