"""The file that takes whatever a worker prints."""

import os
import re
import sys
import tempfile

KEPT_BYTES = 1 << 20


class Log:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - closed in close()
        self._shown = 0

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        self._file.close()

    def show(self) -> None:
        """Prints what has come since the last call."""
        while data := os.pread(self.fileno(), KEPT_BYTES, self._shown):
            self._shown += len(data)
            print(_text(data), end="", file=sys.stdout, flush=True)

    def take(self) -> str:
        """The end of the log, which then starts anew."""
        start = max(0, os.fstat(self.fileno()).st_size - KEPT_BYTES)
        data, self._shown = os.pread(self.fileno(), KEPT_BYTES, start), 0
        self._file.truncate(0)
        return _text(data)


def _text(data: bytes) -> str:
    # The sanitizer writes at an offset of its own, which leaves zeros after a truncation.
    return data.replace(b"\0", b"").decode(errors="replace")


def telling_lines(log: str) -> str:
    """The most telling of what a dead worker printed: a sanitizer's report, a device assert."""
    lines = log.strip().splitlines()
    reports = [at for at, line in enumerate(lines) if line.startswith("========= Invalid")]
    asserts = [line for line in lines if re.search(r"Assertion .* failed", line)]
    # C++ prints a stack after the text of an exception that nothing caught.
    uncaught = [line.strip() for line in lines if line.startswith("  what():")]
    telling = lines[reports[0] : reports[0] + 5] if reports else (asserts or uncaught or lines)[-1:]
    return "\n".join(line[:300] for line in telling)
