"""Runs the ledger's own cases on a tree, and caches the outcomes by the tree's content."""

import contextlib
import hashlib
from collections.abc import Iterable
from pathlib import Path

import msgspec

from specdiff.cases.files import write_json
from specdiff.harness.backends.builtin import BUILT_IN
from specdiff.harness.environment.adapter_file import AdapterFile
from specdiff.harness.environment.own_code import own_content
from specdiff.harness.environment.sglang_source import cache_dir, content_of
from specdiff.harness.lane import Lane
from specdiff.harness.workers.messages import Job, Outcome
from specdiff.harness.workers.trees import Pools, Tree


def probe(jobs: Iterable[Job], tree: Tree, pools: Pools, lane: Lane) -> dict[Job, Outcome]:
    """The outcome of each job. Workers start only if one is not in the cache."""
    files = {job: _cache_file(job, tree, lane, pools.setup.adapter_file) for job in jobs}
    outcomes = {job: stored for job, file in files.items() if file and (stored := _load(file))}
    if missing := [job for job in files if job not in outcomes]:
        for job, outcome in pools.on(tree).run(missing):
            outcomes[job] = outcome
            # An error or a crash may be the machine's doing, and then would not come again.
            if (file := files[job]) and outcome.verdict not in ("error", "crash"):
                _store(file, outcome)
    return outcomes


def _cache_file(job: Job, tree: Tree, lane: Lane, adapter: AdapterFile | None) -> Path | None:
    """Where a job's outcome is cached. None for outside code, whose changes would go unseen."""
    if tree.root is None or job.backend not in {backend.name for backend in BUILT_IN}:
        return None
    key = (own_content(), content_of(tree.root / "sglang"), tree.sources, lane, job, adapter)
    digest = hashlib.sha256(msgspec.json.encode(key, order="sorted")).hexdigest()
    return cache_dir() / "probes" / f"{digest[:32]}.json"


def _load(file: Path) -> Outcome | None:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(file.read_bytes(), type=Outcome)
    return None


def _store(file: Path, outcome: Outcome) -> None:
    with contextlib.suppress(OSError):  # The next run then asks again.
        file.parent.mkdir(parents=True, exist_ok=True)
        write_json(file, msgspec.structs.replace(outcome, log="", trace=""))
