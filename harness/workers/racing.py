"""Plays a history again with a stream delayed or stalled, to see what a race can do."""

import pkgutil
from bdb import BdbQuit
from collections import Counter
from collections.abc import Callable

from specdiff.harness.backends.record import Backend
from specdiff.harness.cluster.processes import Link
from specdiff.harness.faults import Violation, describe, overrun_violation
from specdiff.harness.lane import Lane
from specdiff.harness.oracles.history.races import race_violation, stall_violation
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.oracles.history.tokens import TokensOracle
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.trace.events import Ended, Event, Overran, Raced, Sent
from specdiff.harness.trace.log import Trace
from specdiff.harness.workers.memory import release_spare_memory
from specdiff.harness.workers.messages import Outcome

Judge = Callable[[Counter[str], Trace], Outcome]
UNREAD_DRIVER = "specdiff.harness.sglang_adapter.loop.driver:run_unread"


def check_with_stalls(backend: Backend, script: Script, lane: Lane) -> None:
    """For a history that has passed in order. Only what its client gets is judged."""
    tokens = TokensOracle(script, Counter())

    def judge(event: Event) -> None:
        if isinstance(event, Overran):
            raise overrun_violation(event)
        if isinstance(event, Sent):
            tokens.sent(event)
        elif isinstance(event, Ended):
            tokens.ended(event)

    release_spare_memory()
    (trace := Trace()).listen(judge)
    current.begin(script.case, trace)
    try:
        pkgutil.resolve_name(UNREAD_DRIVER)(backend, script, lane)
    except Violation as harm:
        raise stall_violation(harm) from None


def check_races(trace: Trace, judge: Judge) -> None:
    """Call it last: any other failure would be blamed on the delay."""
    if race := next((event for event in trace.events if isinstance(event, Raced)), None):
        raise race_violation(race, _harm(race, judge))


def _harm(race: Raced, judge: Judge) -> str:
    from specdiff.harness.sglang_adapter.loop.streams import watch  # It needs SGLang.

    late = f"with {race.first.stream} delayed"
    if Link.now:
        return f"specdiff cannot play several ranks {late}"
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
