"""The `specdiff` command."""

import importlib.metadata
import io
import os
import signal
import sys
import traceback
from typing import Any

import typer

from specdiff.cases.errors import UsageError, require_utf8
from specdiff.harness.commands import (
    ci,
    compiling,
    doctor,
    measuring,
    proving,
    releases,
    reporting,
    searching,
)
from specdiff.harness.commands.exits import Exit

app = typer.Typer(
    help="Differential tests for SGLang's speculative-decoding attention backends.",
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(searching.run, searching.replay, releases.bisect, releases.reverts, ci.suite, ci.rerun),
    *(reporting.report, reporting.compare, measuring.mutate, measuring.benchmark, doctor.doctor),
    *(compiling.compile, proving.witness, proving.export),
):
    app.command()(command)


class _Output(io.FileIO):
    """Drops what nobody reads any more, as after `| head`. The command still ends as it would."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _outlive_the_reader() -> None:
    if (stream := sys.stdout) is sys.__stdout__ and stream:
        raw = io.BufferedWriter(_Output(stream.fileno(), "w", closefd=False))
        by_line = stream.isatty() or bool(os.environ.get("PYTHONUNBUFFERED"))
        sys.stdout = io.TextIOWrapper(
            raw, stream.encoding, "backslashreplace", line_buffering=by_line
        )


def _require_utf8(words: list[str]) -> None:
    """Paths and options go into run.json, which is UTF-8."""
    for word in (*words, os.getcwd()):
        require_utf8(word)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A cancelled job is a Ctrl-C.
    _outlive_the_reader()
    if sys.argv[1:] == ["--version"]:
        print(f"specdiff {importlib.metadata.version('specdiff')}")
        return
    try:
        _require_utf8(sys.argv[1:])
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
