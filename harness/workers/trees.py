"""Keeps workers for each version of the code that a run needs: its own, the fixed and the base."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec

from specdiff.harness.environment.kernel_cache import KernelCache
from specdiff.harness.workers.messages import Setup
from specdiff.harness.workers.pool import Pool
from specdiff.harness.workers.server import Server


@dataclass(frozen=True)
class Tree:
    """One version of the code under test."""

    role: Literal["own", "fixed", "base"]
    root: Path | None  # the folder that holds the `sglang` package
    sources: dict[str, str]  # patched texts, by path


class Pools:
    """Opens a pool for each tree when it is first needed.

    Emulating workers change their patches in a moment, so trees with one root share them. On a
    GPU, Triton has read its kernels' source at import, so each tree has a server of its own.
    """

    def __init__(
        self, setup: Setup, workers: int, timeout: float, cache: KernelCache | None, shared_by: str
    ) -> None:
        self.setup, self._workers, self._timeout = setup, workers, timeout
        self._cache, self._shared_by = cache, shared_by
        self._open: dict[tuple[Path | None, str], tuple[Server, Pool]] = {}

    def on(self, tree: Tree) -> Pool:
        """Workers that run this tree, until the next call."""
        root, real = str(tree.root) if tree.root else None, self.setup.lane.real
        role = "own" if root == self.setup.sglang_root and not real else tree.role
        opened = self._open.get((tree.root, role))
        if real and opened and opened[0].sources != tree.sources:
            self._close((tree.root, role))
        if (tree.root, role) not in self._open:
            if self._cache:
                self._cache.open()
            setup = msgspec.structs.replace(self.setup, sglang_root=root)
            server = Server(setup, tree.sources, self._shared_by)
            size = math.ceil(self._workers / 2) if real and role == "base" else self._workers
            self._open[tree.root, role] = server, Pool(server, size, self._timeout)
        pool = self._open[tree.root, role][1]
        pool.patch(tree.sources)
        return pool

    def beside(self, tree: Tree, size: int) -> Callable[[], Pool]:
        """A function that starts more workers on the tree's server. Its caller closes them."""
        self.on(tree)
        return partial(Pool, self._open[tree.root, tree.role][0], size, self._timeout)

    def can_serve(self, setup: Setup, timeout: float) -> bool:
        own = self.setup
        # Stand-ins are installed for every backend, and taps only for those that were named.
        loaded = not own.lane.real or set(setup.backends) <= set(own.backends)
        alike = msgspec.structs.replace(setup, backends=own.backends) == own
        return loaded and alike and timeout == self._timeout

    def close(self) -> None:
        for key in list(self._open):
            self._close(key)
        if self._cache:
            self._cache.close()

    def _close(self, key: tuple[Path | None, str]) -> None:
        server, pool = self._open.pop(key)
        pool.close()
        server.close()
