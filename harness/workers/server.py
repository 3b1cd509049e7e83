"""The supervisor's handle on a fork server."""

import contextlib
import errno
import os
import signal
import socket
import subprocess
import sys
import tempfile
import uuid

import msgspec

from specdiff.harness.environment.kernel_cache import digest_of
from specdiff.harness.workers.messages import Setup


class Server:
    """Starts the server with its first worker, unless another process of the run has done so.

    Processes that give the same `shared_by` share the servers for the same code.
    """

    def __init__(self, setup: Setup, sources: dict[str, str], shared_by: str = "") -> None:
        self.setup, self.sources, self._shared = setup, sources, bool(shared_by)
        code = (msgspec.to_builtins(setup), sources, os.environ.get("CUDA_VISIBLE_DEVICES"))
        # In Linux's abstract namespace, an address needs no file and is freed with its process.
        self._address = f"\0specdiff-{digest_of(shared_by or uuid.uuid4().hex, *code)}"
        self._process: subprocess.Popen[bytes] | None = None

    def fork_worker(self, jobs: int, replies: int, log: int, stdin: int) -> None:
        """Returns at once. The worker answers on `replies` when the server has loaded."""
        while True:
            with socket.socket(socket.AF_UNIX) as connection:
                if not connection.connect_ex(self._address):
                    socket.send_fds(connection, [b"."], [jobs, replies, log, stdin])
                    return
            self._start(log)

    def close(self) -> None:
        if self._process and not self._shared:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _start(self, log: int) -> None:
        with socket.socket(socket.AF_UNIX) as listener, tempfile.TemporaryFile() as given:
            try:
                listener.bind(self._address)
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    return
                raise
            listener.listen(socket.SOMAXCONN)
            given.write(msgspec.json.encode((self.setup, self.sources)))
            given.seek(0)
            # -P keeps the user's folder off the import path; a new session keeps Ctrl-C away.
            command = [sys.executable, "-P", "-m", "specdiff.harness.workers.main"]
            self._process = subprocess.Popen(
                [*self.setup.launcher, *command, str(listener.fileno())],
                stdin=given,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
