"""The `specdiff` command."""

import importlib.metadata
import io
import signal
import sys
import traceback

import typer

from specdiff.cases.errors import UsageError
from specdiff.harness.commands import (
    ci,
    compiling,
    doctor,
    measuring,
    releases,
    reporting,
    searching,
)
from specdiff.harness.commands.exits import Exit

app = typer.Typer(
    help="Differential tests for SGLang's speculative-decoding attention backends.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(searching.run, searching.replay, releases.bisect, releases.reverts, ci.suite, ci.rerun),
    *(reporting.report, reporting.compare, measuring.mutate, measuring.benchmark, doctor.doctor),
    compiling.compile,
):
    app.command()(command)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A cancelled job is a Ctrl-C.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.argv[1:] == ["--version"]:
        print(f"specdiff {importlib.metadata.version('specdiff')}")
        return
    try:
        code = app(standalone_mode=False)
        sys.exit(Exit.USAGE if code == 128 + signal.SIGINT else code)
    except (UsageError, OSError) as error:
        message = " ".join(str(error).splitlines())
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}; check the path"
        print(f"specdiff: {message}", file=sys.stderr)
        sys.exit(Exit.USAGE)
    except Exception as error:
        # Typer's own usage errors, whose class lives in click or in typer by version.
        if format_message := getattr(error, "format_message", None):
            message = format_message()
            if not message.startswith("Usage:"):
                message = f"specdiff: {message.rstrip('.')}; see --help"
            print(message, file=sys.stderr)
            sys.exit(Exit.USAGE)
        traceback.print_exc()
        sys.exit(Exit.ERROR)
