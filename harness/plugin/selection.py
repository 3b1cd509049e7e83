"""The plugin's part in CI: which registered files run, and on which GPU."""

import os
from typing import Any

import pytest

from specdiff.cases.errors import UsageError
from specdiff.ci import registry
from specdiff.ci.gpu_classes import class_named
from specdiff.harness.environment.machine import NO_DRIVER, choose_lane, local_class, visible_gpus
from specdiff.reports.options import split_names


def deselected(items: list[pytest.Item], options: dict[str, Any]) -> list[pytest.Item]:
    """The tests to leave out. Only --group leaves out files that have no registration."""
    files = sorted({item.path for item in items})
    gpu_class = local_class(options["device"] or "auto", options["gpu_class"])
    registered = [file for file in files if registry.registrations(file)]
    if registered:
        with_built_in = [*registered, *registry.files_in(registry.BUILT_IN)]
        registry.require_stage(with_built_in, options["stage"])
    wanted = set(files)
    if groups := split_names(options["groups"]):
        roots = {p for file in registered for p in file.parents if p.name == "registered"}
        root = min(roots, default=registry.BUILT_IN)
        wanted = {file for group in groups for file in registry.group_files(root, group)}
    chosen = registry.select([f for f in registered if f in wanted], gpu_class, options["stage"])
    left_out = set(registered) - {r.file for r in registry.shard(chosen, options["shard"])}
    return [item for item in items if item.path in left_out or item.path not in wanted]


def gpu_for(worker: str) -> str | None:
    """The GPU for an xdist worker. Workers gw0, gw1 and so on take the visible GPUs in turn."""
    gpus = visible_gpus()
    return gpus[int(worker.removeprefix("gw")) % len(gpus)] if len(gpus) > 1 else None


def require_real_kernels(options: dict[str, Any]) -> None:
    """Raises if a job for a GPU class would emulate on a machine that has a GPU."""
    named = options["gpu_class"]
    is_gpu_job = class_named(named).gpus if named else os.environ.get("SGLANG_IS_IN_CI")
    why_emulated = choose_lane(options["device"] or "auto", named)[1]
    if is_gpu_job and why_emulated not in (None, NO_DRIVER):
        raise UsageError(
            f"this GPU job would run no real kernel, as {why_emulated}; add --device cpu to emulate"
        )
