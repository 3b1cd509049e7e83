"""Loads the code under test into a process."""

import importlib
import importlib.machinery
import logging
import os
import shlex
import sys
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from specdiff.cases.errors import UsageError
from specdiff.harness import names
from specdiff.harness.backends.record import SGLANG_DRIVER
from specdiff.harness.backends.registry import all_backends, find_backend
from specdiff.harness.environment.kernel_cache import cache_variables
from specdiff.harness.environment.machine import missing_modules
from specdiff.harness.environment.mismatches import mismatch_behind
from specdiff.harness.environment.patching.hook import install_sources
from specdiff.harness.environment.releases import OLDER_PLACES, is_older
from specdiff.harness.environment.sglang_source import cache_dir
from specdiff.harness.faults import describe
from specdiff.harness.hooks import follow_renames
from specdiff.harness.kernels import shared_bindings
from specdiff.harness.workers.messages import Setup, Unusable

LOOP_MODULE = "specdiff.harness.sglang_adapter.loop.driver"  # It imports the scheduler.
_LIBRARIES = ("torch._dynamo", "transformers.modeling_utils", "openai.types.responses")


def load_libraries(setup: Setup, sources: dict[str, str]) -> None:
    """Sets the environment, and imports the slow libraries that never start CUDA."""
    _set_environment(setup, sources)
    if setup.sglang_root:
        _import_sglang_from(setup.sglang_root)
        names.older_places.update(OLDER_PLACES if is_older(Path(setup.sglang_root)) else {})
    if setup.adapter_file and setup.adapter_file.renamed:
        names.renamed.update(setup.adapter_file.renamed)
        follow_renames()
    install_sources(sources)
    with ThreadPoolExecutor(1) as beside:
        importlib.import_module("torch")
        if setup.lane.real:
            # Its cache key covers its whole library, which each worker would otherwise read.
            beside.submit(importlib.import_module("triton.runtime.cache").triton_key)
        for module in _LIBRARIES:
            importlib.import_module(module)
    if os.environ.get("TORCHDYNAMO_DISABLE") != "0":
        # Compiling SGLang's few helpers takes longer than a search of toys. Real models undo this.
        importlib.import_module("torch.compiler").set_stance("force_eager")


def load_backends(setup: Setup) -> None:
    backends = [find_backend(name) for name in setup.backends]
    if any(backend.driver == SGLANG_DRIVER for backend in backends):
        from specdiff.harness.sglang_adapter import launch_recorders, real_kernels, stand_ins

        if setup.lane.real:
            parts = (find_backend(name) for b in backends for name in b.part_names)
            served = {part.name for part in parts if not missing_modules(part.needs)}
            real_kernels.tap_real_kernels(served)
        else:
            served = set(all_backends())  # An emulating worker serves any of them.
            stand_ins.install_stand_ins(setup.lane.architecture)
        if setup.adapter_file:
            setup.adapter_file.run()
        launch_recorders.install_launch_recorders(served, setup.lane.architecture)
    for module in {backend.driver.partition(":")[0] for backend in backends}:
        importlib.import_module(module)
    importlib.import_module("specdiff.harness.workers.tasks")
    importlib.import_module("specdiff.harness.workers.judges")


def why_unusable(error: Exception) -> Unusable:
    if line := str(error) if isinstance(error, UsageError) else names.missing_name(error):
        return Unusable(line, has_way_out=True)
    reason, mismatch = describe(error), mismatch_behind(error)
    return Unusable(f"{mismatch}: {reason}" if mismatch else reason)


def _set_environment(setup: Setup, sources: Mapping[str, str]) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    os.environ.update(OMP_NUM_THREADS="1", PYTORCH_NVML_BASED_CUDA_CHECK="1", TQDM_DISABLE="1")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # On a GPU, a history's groups have one rank.
    os.environ["SGLANG_HOST_IP"] = "127.0.0.1"  # Else SGLang looks for an outside address.
    if not setup.lane.real:
        os.environ.update(
            CUDA_VISIBLE_DEVICES="",
            TRITON_INTERPRET="1",
            TORCHDYNAMO_DISABLE="1",
            SGLANG_FLASHINFER_WORKSPACE_SIZE="1024",
        )
    else:
        os.environ.update(cache_variables(Path(setup.kernel_cache), sources))
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # Each worker has one core.
        os.environ.setdefault("CUTE_DSL_ARCH", setup.cute_target)
        bindings = f"{setup.kernel_cache}/bindings"
        launcher = (sys.executable, "-IS", shared_bindings.__file__, bindings)
        os.environ.setdefault("FLASHINFER_NVCC_LAUNCHER", shlex.join(launcher))


def _import_sglang_from(root: str) -> None:
    """Takes only `sglang` from there: the folder may be another environment's site-packages."""

    class Finder:
        def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
            wanted = name == "sglang"
            return importlib.machinery.PathFinder.find_spec(name, [root]) if wanted else None

    sys.meta_path.insert(0, Finder())
    # A fetched release comes without bytecode, and every worker would compile it again.
    if Path(root).is_relative_to(cache_dir()):
        sys.dont_write_bytecode = False
