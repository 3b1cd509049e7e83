"""What a training loop does to a running server: pauses, flushes, weight updates and timeouts."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from specdiff.cases.case import Case, Command, CommandKind, Rules
from specdiff.cases.choices import Chooser
from specdiff.cases.features.record import minor

# What each command sends, tick by tick.
MESSAGES: dict[CommandKind, tuple[str, ...]] = {
    "pause": ("pause in place", "flush", "continue"),
    "retract": ("pause and retract", "nothing", "continue"),
    "retract_and_flush": ("pause and retract", "flush", "continue"),
    "flush": ("flush",),
    "update": ("pause and retract", "update all", "continue"),
    "update_target": ("pause and retract", "update target", "continue"),
    "update_draft": ("pause and retract", "update draft", "continue"),
    "update_in_place": ("pause in place", "update all in place", "continue"),
    "running_timeout": ("running timeout",),
    "waiting_timeout": ("waiting timeout",),
}
ASKED_BY_NAME: tuple[CommandKind, ...] = ("update_in_place", "update_draft")  # in `--where`
MOST_COMMANDS = 16
PERCENT = 10


def messages_by_tick(case: Case) -> dict[int, str]:
    return {
        tick: message
        for command in case.commands
        for tick, message in enumerate(MESSAGES[command.kind], command.tick)
    }


def updates_weights(case: Case) -> bool:
    return any(command.kind.startswith("update") for command in case.commands)


def can_have(case: Case) -> bool:
    return case.pp == 1 and not case.disaggregated


def draw_commands(
    case: Case, chooser: Chooser, asked: Sequence[CommandKind] = ()
) -> tuple[Command, ...]:
    """They come while the requests are likely to run. If any kinds are asked for, only those."""
    usual = [kind for kind in MESSAGES if not (case.has_real_models and kind.startswith("update"))]
    kinds = asked or usual
    commands, tick = [], chooser.integer(1, 4)
    for _ in range(chooser.pick((1, 2, 2, 3))):
        commands.append(Command(tick, kind := chooser.pick(kinds)))
        tick += len(MESSAGES[kind]) + chooser.integer(0, 3)
    return tuple(commands)


def command_rules(case: Case, last_tick: int) -> Rules:
    yield len(case.commands) <= MOST_COMMANDS, f"a history has at most {MOST_COMMANDS} commands"
    yield (
        all(1 <= c.tick <= last_tick for c in case.commands),
        f"a command's tick is 1 to {last_tick}",
    )
    apart = (b.tick >= a.tick + len(MESSAGES[a.kind]) for a, b in pairwise(case.commands))
    yield all(apart), "commands are in order, and each begins after the last has ended"
    yield not (case.has_real_models and updates_weights(case)), "only toys' weights are updated"
    yield can_have(case) or not case.commands, "pp and disaggregated take no commands"


def with_simpler_commands(case: Case) -> Iterator[Case]:
    commands = case.commands
    for at, command in enumerate(commands):
        yield case.replace(commands=commands[:at] + commands[at + 1 :])
        for other in (replace(command, tick=command.tick - 1), replace(command, kind="retract")):
            yield case.replace(commands=(*commands[:at], other, *commands[at + 1 :]))


FEATURES = (
    minor(
        "operations",
        "In a history: the server is paused, flushed or given new weights, or requests time out",
        lambda case: bool(case.commands),
        of_batches=True,
        in_models=True,
        evidence="oracles",
    ),
)
