"""A worker: forks a child that runs cases, and another when that one dies."""

import gc
import importlib
import os
import select
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import msgspec

from specdiff.harness.environment.patching.hook import install_sources
from specdiff.harness.workers import loading
from specdiff.harness.workers.messages import Died, Job, Message, Ready, Setup, Started, Unusable
from specdiff.harness.workers.process import kill_worker


def _marker(setup: Setup) -> Path:
    """It exists once a child has played a history."""
    return Path(setup.patches_file).with_name("histories")


class Worker:
    def __init__(self, jobs: int, replies: int, log: int, stdin: int, *, loaded: bool) -> None:
        os.setsid()
        for channel in (jobs, replies):  # A compiler must not keep them open.
            os.set_inheritable(channel, False)
        # Whatever the code under test prints goes to the log.
        os.dup2(log, 1)
        os.dup2(log, 2)
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        os.dup2(stdin, 0)
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
        self._jobs, self._replies = os.fdopen(jobs, "rb"), os.fdopen(replies, "wb")
        self._loaded = loaded

    def run(self, failure: Unusable | None) -> NoReturn:
        try:
            setup = msgspec.json.decode(self._jobs.readline(), type=Setup)
            os.environ["TMPDIR"] = tempfile.tempdir = str(Path(setup.patches_file).parent)
            while not failure:
                if (child := os.fork()) == 0:
                    self._serve(setup)
                self._send(Died(self._wait_for(child)))
                if _marker(setup).exists():  # Otherwise each new child would import it again.
                    with suppress(Exception):
                        importlib.import_module(loading.LOOP_MODULE)
            self._send(failure)
        finally:
            os._exit(1)

    def _send(self, message: Message) -> None:
        self._replies.write(msgspec.json.encode(message) + b"\n")
        self._replies.flush()

    def _serve(self, setup: Setup) -> NoReturn:
        try:
            self._load(setup)
            from specdiff.harness.workers.tasks import perform

            # SGLang collects garbage at each capture, which would scan every module. Not before
            # the patches are in, which find their functions through the collector.
            gc.freeze()
            gc.enable()
            self._send(Ready(os.getpid(), os.getppid()))
            while line := self._jobs.readline():
                self._send(Started())
                job, started = msgspec.json.decode(line, type=Job), time.perf_counter()
                outcome = perform(job, setup.lane)
                # On a GPU, importing it may start CUDA.
                if loading.LOOP_MODULE in sys.modules and not setup.lane.real:
                    _marker(setup).touch()
                sys.stdout.flush()
                self._send(msgspec.structs.replace(outcome, seconds=time.perf_counter() - started))
                if outcome.verdict == "crash" or not setup.reuse:
                    break
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _load(self, setup: Setup) -> None:
        try:
            install_sources(msgspec.json.decode(Path(setup.patches_file).read_bytes()))
            if not self._loaded:
                loading.load_backends(setup)
        except Exception as error:
            traceback.print_exc()
            self._send(loading.why_unusable(error))
            os._exit(1)

    def _wait_for(self, child: int) -> int:
        """The child's exit code. Ends both if the supervisor is gone, even by kill -9."""
        hang_up = select.poll()
        hang_up.register(self._jobs, 0)
        while True:
            if hang_up.poll(50):
                kill_worker(os.getpid(), busy=True)
            pid, status = os.waitpid(child, os.WNOHANG)
            if pid:
                return os.waitstatus_to_exitcode(status)
