"""The supervisor's handle on one worker."""

import contextlib
import math
import os
import signal
import time

import msgspec
import psutil

from specdiff.cases.errors import UsageError
from specdiff.harness.workers.log import Log, telling_lines
from specdiff.harness.workers.messages import (
    Died,
    Job,
    Message,
    Outcome,
    Ready,
    Setup,
    Started,
    Unusable,
    with_note,
)
from specdiff.harness.workers.server import Server

START_UP_SECONDS = 900
LONGEST_BUILD_SECONDS = 3600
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


def _is_building(worker: int) -> bool:
    """Whether ninja runs for any worker of its server. This one may be waiting for that kernel."""
    with contextlib.suppress(psutil.Error):
        server = psutil.Process(worker).parent()
        for process in server.children(recursive=True) if server else ():
            with contextlib.suppress(psutil.Error):
                age = time.time() - process.create_time()
                if process.name() == "ninja" and age < LONGEST_BUILD_SECONDS:
                    return True
    return False


class WorkerProcess:
    """Runs one job at a time. Whatever becomes of the process, the job gets an outcome."""

    def __init__(self, server: Server, setup: Setup, timeout: float) -> None:
        self._server, self._setup, self._timeout = server, setup, timeout
        self._log = Log()
        self._has_console = False
        self.job: Job | None = None
        self._held: Job | None = None  # until a new child is ready for it
        self._partial: bytes
        self.has_run: bool
        self._spawn()

    @property
    def idle(self) -> bool:
        return self._child is not None and self.job is None

    def fileno(self) -> int:
        return self._replies

    def submit(self, job: Job) -> None:
        self.job, self.deadline = job, time.monotonic() + self._timeout
        if job.on_console and os.isatty(0):  # Somebody may be at a debugger's prompt.
            self.deadline = math.inf
        if job.forks and self._setup.lane.real and self.has_run:  # CUDA does not survive a fork.
            self._held = job
            self.renew()
        else:
            self.has_run = True
            self._write(job)

    def attach_console(self) -> None:
        """Starts the worker anew with this process's standard input, unless it has that."""
        if not self._has_console:
            self._has_console = True
            self._kill()
            self._spawn()

    def show_output(self) -> None:
        if self.job and self.job.on_console:
            self._log.show()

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
        if _is_building(self._worker):
            self.deadline = time.monotonic() + self._timeout
            return None
        message = f"no answer after {self._timeout:g} s (see --timeout)"
        hang = Outcome("crash", "crash", "hang", message, seconds=self._timeout, log=self._output())
        return self._restart(hang)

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
        with open(os.devnull) as nothing:
            stdin = 0 if self._has_console else nothing.fileno()
            self._server.fork_worker(jobs, replies, self._log.fileno(), stdin)
        os.close(jobs)
        os.close(replies)
        self._partial = b""
        self._started = self._expect_death = False
        self._await_child()
        self._write(self._setup)

    def _await_child(self) -> None:
        self._child: int | None = None
        self.has_run = False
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
                held, self._held = self._held, None
                if held and self.job:
                    self.submit(held)
            case Started():
                self._started = True
            case Outcome():
                self._started, self.deadline = False, float("inf")
                if message.verdict == "crash" or not self._setup.reuse:  # The child will leave.
                    self._expect_death = True
                    self._await_child()
                log = self._output()
                if message.verdict == "crash":
                    message = with_note(message, telling_lines(log))
                return msgspec.structs.replace(message, log=log if message.failed else "")
            case Died(exit_code):
                outcome = None if self._expect_death else self._death(exit_code)
                blamed, self._started, self._expect_death = self._started, False, False
                self._await_child()
                return outcome if blamed else None
        return None

    def _death(self, exit_code: int) -> Outcome:
        how = signal.Signals(-exit_code).name if exit_code < 0 else f"exit code {exit_code}"
        log = self._output()
        if self._child is None and not self._expect_death:
            told = f"it ended with {how}\n{telling_lines(log)}"
            raise self._unusable(told.strip().replace("\n", ": "))
        death = Outcome("crash", "crash", how, f"the worker died with {how}", log=log)
        return with_note(death, telling_lines(log))

    def _output(self) -> str:
        self.show_output()
        return self._log.take()

    def _unusable(self, reason: str) -> CannotLoad:
        return CannotLoad(
            f"a worker cannot load the code under test ({reason});"
            " check --sglang and any patches, or run `specdiff doctor`"
        )
