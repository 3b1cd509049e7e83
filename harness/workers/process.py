"""The supervisor's handle on one worker."""

import contextlib
import os
import re
import signal
import tempfile
import time

import msgspec
import psutil

from specdiff.cases.errors import UsageError
from specdiff.harness.workers.messages import (
    Died,
    Job,
    Message,
    Outcome,
    Ready,
    Setup,
    Started,
    Unusable,
)
from specdiff.harness.workers.server import Server

START_UP_SECONDS = 900
_LOG_TAIL_BYTES = 1 << 16
_decode = msgspec.json.Decoder(Message).decode


class CannotLoad(UsageError):
    pass


def kill_worker(pid: int, *, busy: bool) -> None:
    """Kills its process group and, if it is busy, the compilers that ninja has moved out of it."""
    with contextlib.suppress(psutil.Error):
        for descendant in psutil.Process(pid).children(recursive=True) if busy else ():
            with contextlib.suppress(psutil.Error):
                descendant.kill()
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


class WorkerProcess:
    """Runs one job at a time. Whatever becomes of the process, the job gets an outcome."""

    def __init__(self, server: Server, setup: Setup, timeout: float) -> None:
        self._server, self._setup, self._timeout = server, setup, timeout
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - closed in close()
        self.job: Job | None = None
        self._partial: bytes
        self._spawn()

    @property
    def idle(self) -> bool:
        return self._child is not None and self.job is None

    def fileno(self) -> int:
        return self._replies

    def submit(self, job: Job) -> None:
        self.job, self.deadline = job, time.monotonic() + self._timeout
        self._write(job)

    def receive(self) -> Outcome | None:
        """Reads what the worker has sent. Call when it is readable."""
        data = os.read(self.fileno(), 1 << 16)
        if not data:
            return self._restart(self._death(-signal.SIGKILL))
        *lines, self._partial = (self._partial + data).split(b"\n")
        outcomes = [self._handle(_decode(line)) for line in lines]
        return next(filter(None, outcomes), None)

    def expire(self) -> Outcome | None:
        """Call when the deadline has passed."""
        if self._child is None:
            raise self._unusable(f"it was not ready after {START_UP_SECONDS} s")
        message = f"no answer after {self._timeout:g} s (see --timeout)"
        return self._restart(Outcome("crash", "crash", "hang", message, seconds=self._timeout))

    def renew(self) -> None:
        """Replaces an idle worker's child with one that has run nothing."""
        assert self._child
        os.kill(self._child, signal.SIGKILL)
        self._expect_death = True
        self._await_child()

    def close(self) -> None:
        self._kill()
        self._log.close()

    def _spawn(self) -> None:
        (jobs, writing), (self._replies, replies) = os.pipe(), os.pipe()
        self._jobs, self._worker = os.fdopen(writing, "wb"), 0
        self._server.fork_worker(jobs, replies, self._log.fileno())
        os.close(jobs)
        os.close(replies)
        self._partial = b""
        self._started = self._expect_death = False
        self._await_child()
        self._write(self._setup)

    def _await_child(self) -> None:
        self._child: int | None = None
        self.deadline = time.monotonic() + START_UP_SECONDS

    def _kill(self) -> None:
        if self._worker:  # Otherwise it has not started, and ends when it finds its jobs closed.
            kill_worker(self._worker, busy=bool(self.job))
        with contextlib.suppress(BrokenPipeError):
            self._jobs.close()
        os.close(self._replies)

    def _restart(self, outcome: Outcome) -> Outcome | None:
        self._kill()
        self._spawn()
        return outcome if self.job else None

    def _write(self, message: object) -> None:
        with contextlib.suppress(BrokenPipeError):  # The reading side reports the death.
            self._jobs.write(msgspec.json.encode(message) + b"\n")
            self._jobs.flush()

    def _handle(self, message: Message) -> Outcome | None:
        match message:
            case Unusable(reason, has_way_out):
                raise CannotLoad(reason) if has_way_out else self._unusable(reason)
            case Ready(pid, worker):
                self._child, self._worker = pid, worker
                self.deadline = time.monotonic() + self._timeout if self.job else float("inf")
            case Started():
                self._started = True
            case Outcome():
                self._started, self.deadline = False, float("inf")
                if message.verdict == "crash" or not self._setup.reuse:  # The child will leave.
                    self._expect_death = True
                    self._await_child()
                if message.verdict == "crash":
                    return msgspec.structs.replace(message, message=self._with_log(message.message))
                self._log.truncate(0)
                return message
            case Died(exit_code):
                outcome = None if self._expect_death else self._death(exit_code)
                blamed, self._started, self._expect_death = self._started, False, False
                self._await_child()
                return outcome if blamed else None
        return None

    def _death(self, exit_code: int) -> Outcome:
        how = signal.Signals(-exit_code).name if exit_code < 0 else f"exit code {exit_code}"
        if self._child is None and not self._expect_death:
            raise self._unusable(self._with_log(f"it ended with {how}").replace("\n", ": "))
        return Outcome("crash", "crash", how, self._with_log(f"the worker died with {how}"))

    def _with_log(self, message: str) -> str:
        """Adds the most telling of what the worker printed: a sanitizer report, a device assert."""
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - _LOG_TAIL_BYTES))
        # The sanitizer writes at an offset of its own, which leaves zeros after a truncation.
        lines = self._log.read().replace(b"\0", b"").decode(errors="replace").strip().splitlines()
        self._log.truncate(0)
        reports = [at for at, line in enumerate(lines) if line.startswith("========= Invalid")]
        asserts = [line for line in lines if re.search(r"Assertion .* failed", line)]
        telling = lines[reports[0] : reports[0] + 5] if reports else (asserts or lines)[-1:]
        return "\n".join([message, *(line[:300] for line in telling)])

    def _unusable(self, reason: str) -> CannotLoad:
        return CannotLoad(
            f"a worker cannot load the code under test ({reason});"
            " check --sglang and any patches, or run `specdiff doctor`"
        )
