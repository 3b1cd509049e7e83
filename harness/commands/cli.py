"""The `specdiff` command."""

import importlib.metadata
import os
import re
import signal
import sys
import traceback

import typer

from specdiff.cases.errors import UsageError, require_utf8
from specdiff.cases.markdown import one_line
from specdiff.harness.commands import (
    ci,
    compiling,
    doctor,
    drifting,
    exploring,
    measuring,
    proving,
    releases,
    reporting,
    searching,
)
from specdiff.harness.commands.exits import Exit
from specdiff.harness.commands.help_page import GroupedCommand, GroupedCommands
from specdiff.harness.commands.options import Command
from specdiff.reports.terminal import guard_streams

app = typer.Typer(
    help="Finds bugs in SGLang's speculative decoding. Start with `specdiff run`.",
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    cls=GroupedCommands,
)
_BY_TASK: dict[str, tuple[Command, ...]] = {
    "Find a bug": (searching.run, searching.replay, exploring.explore, doctor.doctor),
    "Check a change": (ci.suite, ci.rerun, drifting.drift, compiling.compile),
    "Read results": (reporting.report, reporting.compare),
    "Trace a bug and hand it over": (releases.bisect, proving.witness, proving.export),
    "Measure specdiff": (releases.reverts, measuring.mutate, measuring.benchmark),
}
for task, commands in _BY_TASK.items():
    for command in commands:
        app.command(cls=GroupedCommand, rich_help_panel=task)(command)


def _require_utf8(words: list[str]) -> None:
    """Paths and options go into run.json, which is UTF-8."""
    for word in (*words, os.getcwd()):
        require_utf8(word)


def _short(message: str) -> str:
    """One line, in which no quoted input buries the cause."""
    return re.sub(r"(\S{300})\S+(\S{20})", r"\1...\2", one_line(message))


def _run() -> int | None:
    try:
        if sys.argv[1:] == ["--version"]:
            print(f"specdiff {importlib.metadata.version('specdiff')}")
            return Exit.CLEAN
        _require_utf8(sys.argv[1:])
        code: int | None = app(standalone_mode=False)
        return code
    finally:
        print(end="", flush=True)  # A full disk may show only now.


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A cancelled job is a Ctrl-C.
    guard_streams()
    try:
        code = _run()
        sys.exit(Exit.USAGE if code == 128 + signal.SIGINT else code)
    except (UsageError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}; check the path"
        print(f"specdiff: {_short(message)}", file=sys.stderr)
        sys.exit(Exit.USAGE)
    except Exception as error:
        # Typer's own usage errors, whose class lives in click or in typer by version.
        if format_message := getattr(error, "format_message", None):
            message = format_message()
            if not message.startswith("Usage:"):
                message = f"specdiff: {_short(message).rstrip('.')}; see --help"
            print(message, file=sys.stderr)
            sys.exit(Exit.USAGE)
        traceback.print_exc()
        sys.exit(Exit.ERROR)
