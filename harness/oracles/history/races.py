"""The oracle `race`: two accesses overlap, one of them writes, and nothing orders them."""

from pathlib import PurePath

from specdiff.harness.faults import Violation
from specdiff.harness.trace.events import Access, Raced
from specdiff.harness.trace.suspect import Suspect
from specdiff.reports.records import Frame, Mark, Origin

RACE = "race"


def race_violation(race: Raced, harm: str) -> Violation:
    first, second = race.first, race.second
    kind = "pinned buffer" if race.pinned else "buffer"
    named = f"`{race.buffer}`, the" if race.buffer else "the"
    does = "may take its memory" if race.freed else f"{_verb(second)} {race.size} of those bytes"
    lines = (
        f"at tick {second.tick}, {second.stream} races with {first.stream}"
        f" for {named} {kind} made at {race.made}",
        f"{first.stream} {_verb(first)} it in tick {first.tick}, at {_place(first)}",
        f"{'it is freed, and ' * race.freed}{second.stream} {does}, at {_place(second)}",
        _missing_edge(race),
        harm,
    )
    # What takes freed memory is whichever allocation comes next.
    later = "reuse" if race.freed else f"{_noun(second)} in {_function(second)}"
    cause = f"{_noun(first)} in {_function(first)} on {first.stream} against {later}"
    cause += f" on {second.stream}"
    origins = list(map(_origin, [first] if race.freed else [second, first]))
    suspect = Suspect("race", tick=second.tick)
    return Violation(RACE, cause, "\n".join(lines), suspect=suspect, origins=origins)


def stall_violation(harm: Violation) -> Violation:
    """For a history that passes while the GPU does its batches one by one."""
    advice = "it passes with no stall; replay it with --device cpu to see the two accesses"
    return Violation(RACE, f"with stalls, {harm.cause}", f"with stalled streams, {harm}\n{advice}")


def marks_of(race: Raced) -> list[Mark]:
    """Each access, in its stream's column of a timeline."""
    buffer = race.buffer or f"the buffer of {race.made}"
    kinds = _verb(race.first), "reuses" if race.freed else _verb(race.second)
    return [
        Mark(one.tick, -1, kind, f"{buffer} at {_place(one)}", stream=one.stream)
        for one, kind in zip((race.first, race.second), kinds, strict=True)
    ]


def _origin(access: Access) -> Origin:
    frame = Frame(access.file, access.line, access.function)
    return Origin(f"{_noun(access)} on {access.stream}", (frame,), access.tick, hit=1)


def _missing_edge(race: Raced) -> str:
    early, late = race.second.stream, race.first.stream
    wait = f"a wait of {early} for {late} after that {_noun(race.first)}"
    missing = f"missing: record_stream({late}), or {wait}" if race.freed else f"missing: {wait}"
    if not race.last_wait:
        return missing
    event = f", is for an event from {race.last_event}" * (race.last_event != race.last_wait)
    return f"{missing}. Its last, at {race.last_wait}{event or ', comes too early'}"


def _verb(access: Access) -> str:
    return f"{_noun(access)}s"


def _noun(access: Access) -> str:
    return "write" if access.writes else "read"


def _function(access: Access) -> str:
    return access.function.partition(".<")[0].rpartition(".")[2]


def _place(access: Access) -> str:
    return f"{PurePath(access.file).name}:{access.line} ({_function(access)})"
