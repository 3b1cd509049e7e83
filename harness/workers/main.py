"""The fork server: imports the code under test once, and forks a worker for each connection.

A connection hands over four files: the jobs, the replies, the log and the standard input. The
server ends once it has had no worker for a moment.
"""

import gc
import os
import select
import socket
import struct
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress

import msgspec

from specdiff.harness.workers import loading
from specdiff.harness.workers.messages import Setup, Unusable
from specdiff.harness.workers.worker import Worker

IDLE_SECONDS = 1.0
_CUDA_STARTED = 75


def main(listener: socket.socket, setup: Setup, sources: dict[str, str]) -> None:
    gc.disable()  # Imports make little garbage, and looking for it is a fifth of their time.
    if failure := _attempt(lambda: loading.load_libraries(setup, sources)):
        _serve(listener, failure, loaded=False)
    elif setup.lane.real:
        _serve_a_gpu(listener, setup)
    else:
        _serve(listener, _attempt(lambda: loading.load_backends(setup)), loaded=True)


def _serve_a_gpu(listener: socket.socket, setup: Setup) -> None:
    from specdiff.harness.device.before_fork import answering_for_cuda, cuda_has_started

    if (child := os.fork()) == 0:
        with answering_for_cuda():
            failure = _attempt(lambda: loading.load_backends(setup))
        if cuda_has_started() and not failure:
            os._exit(_CUDA_STARTED)
        _serve(listener, failure, loaded=True)
        os._exit(0)
    if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == _CUDA_STARTED:
        # Some import of this SGLang starts CUDA, so each worker has to import it for itself.
        _serve(listener, None, loaded=False)


def _attempt(load: Callable[[], None]) -> Unusable | None:
    try:
        load()
    except Exception as error:
        traceback.print_exc()
        return loading.why_unusable(error)
    return None


def _serve(listener: socket.socket, failure: Unusable | None, *, loaded: bool) -> None:
    workers: set[int] = set()
    while (asked := select.select([listener], [], [], IDLE_SECONDS)[0]) or workers:
        workers = {pid for pid in workers if not os.waitpid(pid, os.WNOHANG)[0]}
        if asked and (files := _accept(listener)):
            if (pid := os.fork()) == 0:
                listener.close()
                Worker(*files, loaded=loaded).run(failure)
            workers.add(pid)
            for file in files:
                os.close(file)
    listener.shutdown(socket.SHUT_RD)  # Exiting takes a while, and nobody must connect meanwhile.


def _accept(listener: socket.socket) -> list[int]:
    """The files of a connection. Anybody can reach the socket, so only this user's count."""
    with listener.accept()[0] as connection, suppress(OSError):
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        if struct.unpack("iII", credentials)[1] == os.geteuid():
            return socket.recv_fds(connection, 1, 4)[1]
    return []


if __name__ == "__main__":
    given = msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[Setup, dict[str, str]])
    os.set_inheritable(int(sys.argv[1]), False)
    main(socket.socket(fileno=int(sys.argv[1])), *given)
    os._exit(0)
