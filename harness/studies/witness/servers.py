"""Runs a real `sglang.Engine` in processes of its own, on any version of the code."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from specdiff.cases.errors import UsageError
from specdiff.harness.environment.kernel_cache import cache_variables
from specdiff.harness.workers.trees import Tree
from specdiff.reports.options import REVERT_VARIABLE

PROGRAM = "specdiff.harness.sglang_adapter.real_engine"
_ERROR = re.compile(r"(?:^|(?<=\]: ))[\w.]*(?:Error|Exception)\b.*|(?<=: error: ).*", re.M)


@dataclass(frozen=True)
class Order:
    arguments: Sequence[str]
    turns: Sequence[Sequence[object]]  # each request of a later turn goes on from an earlier one
    stalls: bool = False


@dataclass(frozen=True)
class Served:
    replies: list[dict[str, Any]] = field(default_factory=list)
    crash: str = ""  # the first error in its log
    late: bool = False


class Servers:
    """Each `serve` may run in a thread of its own. `close` ends all servers."""

    def __init__(self, kernel_cache: Path, timeout: float) -> None:
        self._kernel_cache, self._timeout = kernel_cache, timeout
        self._running: set[int] = set()
        self._closed = False

    def close(self) -> None:
        self._closed = True
        for group in list(self._running):
            _kill(group)

    def serve(
        self, tree: Tree, order: Order, stem: Path, variables: Mapping[str, str] = {}
    ) -> Served:
        """Leaves the server's order, replies and log in files whose names start with `stem`."""
        ends = (".order.json", ".replies.json", ".log")
        asked, replies, log = (Path(f"{stem}{end}") for end in ends)
        asked.write_text(json.dumps(asdict(order)))
        if (code := self.run(tree, ["-m", PROGRAM, asked, replies], log, variables)) is None:
            return Served(late=True)
        if replies.exists():
            return Served(json.loads(replies.read_text()))
        error = _ERROR.search(log.read_text(errors="replace"))
        return Served(crash=error[0][:300] if error else f"exit code {code}")

    def run(
        self,
        tree: Tree,
        program: Sequence[str | Path],
        log: Path,
        variables: Mapping[str, str] = {},
    ) -> int | None:
        """The exit code of a Python program that starts an engine. None if it runs too long."""
        with tempfile.TemporaryDirectory() as scratch, log.open("w") as output:
            lay_out(tree, Path(scratch))
            # A dying engine kills its process group. PROGRAM also does so once its input closes.
            with subprocess.Popen(
                [sys.executable, "-P", *program],
                env={**self._environment(tree, Path(scratch)), **variables},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            ) as engine:
                self._running.add(engine.pid)
                try:
                    return engine.wait(0 if self._closed else self._timeout)
                except subprocess.TimeoutExpired:
                    return None
                finally:
                    _kill(engine.pid)
                    self._running.discard(engine.pid)

    def _environment(self, tree: Tree, scratch: Path) -> Mapping[str, str]:
        path = filter(None, (str(scratch), os.environ.get("PYTHONPATH")))
        return {
            "TORCHDYNAMO_DISABLE": "1",
            "SGLANG_JIT_DEEPGEMM_PRECOMPILE": "0",
            "OMP_NUM_THREADS": "1",
            # A server that crashes would wait a minute for these.
            "SGLANG_CUDA_COREDUMP_BEFORE_CRASH": "0",
            "SGLANG_PYSPY_DUMP_BEFORE_CRASH": "0",
            **{name: value for name, value in os.environ.items() if name != REVERT_VARIABLE},
            **cache_variables(self._kernel_cache, tree.sources),
            "PYTHONPATH": os.pathsep.join(path),
            # Servers that start together could pick the same free port.
            "SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE": f"file://{scratch}/rendezvous",
            "TMPDIR": str(scratch),
            "SGLANG_HOST_IP": "127.0.0.1",
            "GLOO_SOCKET_IFNAME": "lo",
        }


def lay_out(tree: Tree, folder: Path) -> None:
    """Makes `folder/sglang` the tree: links to SGLang's files, but for the patched ones."""
    assert tree.root
    package = (tree.root / "sglang").resolve()
    if not tree.sources:
        (folder / "sglang").symlink_to(package)
        return
    shutil.copytree(package, folder / "sglang", copy_function=os.symlink)
    for path, text in tree.sources.items():
        if not Path(path).is_relative_to(package):
            raise UsageError(f"a server can take only patches of SGLang, not of {path}")
        copy = folder / "sglang" / Path(path).relative_to(package)
        copy.unlink()
        copy.write_text(text, encoding="utf-8")


def _kill(group: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
