"""Keeps workers for each version of the code that a run needs: its own, the fixed and the base."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from specdiff.harness.workers.messages import Setup
from specdiff.harness.workers.pool import Pool


@dataclass(frozen=True)
class Tree:
    """One version of the code under test."""

    role: Literal["own", "fixed", "base"]
    root: Path | None  # the folder that holds the `sglang` package
    sources: dict[str, str]  # patched texts, by path


class Pools:
    """Emulating workers change their patches in a moment, so trees with one root share them.

    On a GPU that costs an import of SGLang, so each role has workers of its own.
    """

    def __init__(self, setup: Setup, workers: int, timeout: float) -> None:
        self.setup, self._workers, self._timeout = setup, workers, timeout
        self._pools: dict[tuple[Path | None, str], Pool] = {}

    def on(self, tree: Tree) -> Pool:
        """Workers that run this tree, until the next call."""
        own_root = self.setup.sglang_root == (str(tree.root) if tree.root else None)
        role = "own" if own_root and not self.setup.lane.real else tree.role
        if (tree.root, role) not in self._pools:
            setup = self.setup
            if not own_root:
                setup = msgspec.structs.replace(setup, sglang_root=str(tree.root))
            shares_a_gpu = setup.lane.real and role != "own"
            size = math.ceil(self._workers / 2) if shares_a_gpu else self._workers
            self._pools[tree.root, role] = Pool(setup, size, self._timeout, tree.sources)
        pool = self._pools[tree.root, role]
        pool.patch(tree.sources)
        return pool

    def can_serve(self, setup: Setup, timeout: float) -> bool:
        own = self.setup
        # Stand-ins are installed for every backend, and taps only for those that were named.
        loaded = not own.lane.real or set(setup.backends) <= set(own.backends)
        alike = msgspec.structs.replace(setup, backends=own.backends) == own
        return loaded and alike and timeout == self._timeout

    def close(self) -> None:
        while self._pools:
            self._pools.popitem()[1].close()
