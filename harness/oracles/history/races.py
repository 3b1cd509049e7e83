"""The oracle `race`: two accesses overlap, one of them writes, and nothing orders them."""

from pathlib import PurePath

from specdiff.harness.faults import Violation
from specdiff.harness.trace.events import Access, Raced
from specdiff.reports.records import Frame, Origin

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
    cause = f"{_noun(first)} in {_function(first)} against {later}"
    origins = [
        Origin(
            f"{_noun(one)} on {one.stream}", (Frame(one.file, one.line, one.function),), one.tick
        )
        for one in (second, first)[race.freed :]
    ]
    return Violation(RACE, cause, "\n".join(lines), origins=origins)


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
