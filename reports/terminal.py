"""Standard output and error, on which nobody's text can steer the terminal."""

import io
import os
import sys
from typing import Any, TextIO

from specdiff.cases.errors import UsageError
from specdiff.cases.markdown import printable


class _File(io.FileIO):
    """Drops what nobody reads any more, as after `| head`. The command still ends as it would."""

    failed = False

    def write(self, data: Any, /) -> int:
        try:
            return len(data) if self.failed else super().write(data)
        except BrokenPipeError:
            return len(data)
        except OSError as error:
            self.failed = True  # Python's last flush would fail again, and change the exit code.
            if self.fileno() != 1:
                return len(data)
            raise UsageError(
                f"cannot write to standard output: {error.strerror}; send it elsewhere"
            ) from error


class _Escaping(io.TextIOWrapper):
    def __init__(self, stream: TextIO, *, by_line: bool) -> None:
        buffer = io.BufferedWriter(_File(stream.fileno(), "w", closefd=False))
        settings = (buffer, stream.encoding, "backslashreplace")
        super().__init__(*settings, line_buffering=by_line, write_through=True)
        self.verbatim = io.TextIOWrapper(*settings, line_buffering=by_line, write_through=True)

    def write(self, text: str, /) -> int:
        super().write(printable(text))
        return len(text)


def guard_streams() -> None:
    """From here on, whatever is printed has its control characters escaped."""
    if (out := sys.stdout) is sys.__stdout__ and out:
        by_line = out.isatty() or bool(os.environ.get("PYTHONUNBUFFERED"))
        sys.stdout = _Escaping(out, by_line=by_line)
    if (errors := sys.stderr) is sys.__stderr__ and errors:
        sys.stderr = _Escaping(errors, by_line=True)


def verbatim(stream: TextIO) -> TextIO:
    """The stream without its escaping, for colours and line endings that are specdiff's own."""
    return stream.verbatim if isinstance(stream, _Escaping) else stream
