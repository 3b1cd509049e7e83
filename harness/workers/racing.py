"""Fails a history that has a race, and plays it again to see what the race can do."""

from bdb import BdbQuit
from collections import Counter
from collections.abc import Callable

from specdiff.harness.faults import Violation, describe
from specdiff.harness.oracles.history.races import race_violation
from specdiff.harness.trace.events import Raced
from specdiff.harness.trace.log import Trace
from specdiff.harness.workers.messages import Outcome

Judge = Callable[[Counter[str], Trace], Outcome]


def check_races(trace: Trace, judge: Judge) -> None:
    """Call it last: any other failure would be blamed on the delay."""
    if race := next((event for event in trace.events if isinstance(event, Raced)), None):
        raise race_violation(race, _harm(race, judge))


def _harm(race: Raced, judge: Judge) -> str:
    from specdiff.harness.sglang_adapter.loop.streams import watch  # It needs SGLang.

    late = f"with {race.first.stream} delayed"
    watch.delay_the_late_stream()
    try:
        outcome = judge(Counter(), Trace())
    except Violation as harm:
        return f"{late}, the history fails: {str(harm).splitlines()[0]}"
    except BdbQuit:
        raise
    except Exception as error:  # Stale bytes may be more than a stand-in or an oracle can take.
        return f"{late}, the history cannot be judged: {describe(error)}"
    finally:
        watch.to_delay = []
    if not (outcome.passed_the_oracles and watch.delay and watch.delay.has_swapped):
        return f"specdiff could not play it {late}"
    return f"{late}, this history's outputs stay the same"
