"""A worker: imports once, then forks a child that runs cases, and another when that one dies."""

import gc
import importlib
import importlib.machinery
import logging
import os
import select
import signal
import sys
import time
import traceback
import warnings
from pathlib import Path
from typing import BinaryIO, NoReturn

import msgspec

from specdiff.cases.errors import UsageError
from specdiff.harness.backends.record import SGLANG_DRIVER
from specdiff.harness.backends.registry import all_backends, find_backend
from specdiff.harness.environment.mismatches import mismatch_behind
from specdiff.harness.environment.patching.hook import install_sources
from specdiff.harness.environment.sglang_source import cache_dir
from specdiff.harness.faults import describe, missing_name
from specdiff.harness.workers.messages import Died, Job, Message, Ready, Setup, Started, Unusable

# The slow imports that leave CUDA untouched. SGLang's do not, and CUDA does not survive a fork.
_BEFORE_CUDA = ("torch", "torch._dynamo", "transformers.modeling_utils", "openai.types.responses")


class Worker:
    def __init__(self, jobs: BinaryIO, replies: BinaryIO) -> None:
        self._jobs, self._replies = jobs, replies
        self._setup = msgspec.json.decode(jobs.readline(), type=Setup)
        self._loaded = False

    def run(self) -> None:
        gc.disable()  # Imports make little garbage, and looking for it is a fifth of their time.
        _set_environment(self._setup)
        if self._setup.sglang_root:
            _import_sglang_from(self._setup.sglang_root)
        self._load(everything=not self._setup.lane.real)
        while True:
            child = os.fork()
            if child == 0:
                self._serve()
            self._send(Died(self._wait_for(child)))

    def _send(self, message: Message) -> None:
        self._replies.write(msgspec.json.encode(message) + b"\n")
        self._replies.flush()

    def _patch(self) -> dict[str, str]:
        sources: dict[str, str] = msgspec.json.decode(Path(self._setup.patches_file).read_bytes())
        install_sources(sources)
        # FA4's cache is keyed on its files, which a patch leaves unchanged.
        if any("/cute/" in path for path in sources):
            os.environ["FLASH_ATTENTION_CUTE_DSL_CACHE_ENABLED"] = "0"
        return sources

    def _load(self, *, everything: bool) -> None:
        try:
            sources = self._patch()
            for module in _BEFORE_CUDA:
                importlib.import_module(module)
            if self._setup.sglang_root:
                from specdiff.harness.sglang_adapter.releases import inventory

                file = self._setup.adapter_file
                inventory().sources, inventory().renamed = sources, file.renamed if file else {}
            if everything and not self._loaded:
                _load_backends(self._setup)
                self._loaded = True
        except Exception as error:
            traceback.print_exc()
            self._send(_why_unusable(error))
            os._exit(1)

    def _serve(self) -> NoReturn:
        try:
            self._load(everything=True)
            from specdiff.harness.workers.tasks import perform

            gc.freeze()  # SGLang collects garbage at each capture, which would scan every module.
            gc.enable()
            self._send(Ready(os.getpid()))
            while line := self._jobs.readline():
                self._send(Started())
                job, started = msgspec.json.decode(line, type=Job), time.perf_counter()
                outcome = perform(job, self._setup.lane)
                self._send(msgspec.structs.replace(outcome, seconds=time.perf_counter() - started))
                if outcome.verdict == "crash" or not self._setup.reuse:
                    break
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _wait_for(self, child: int) -> int:
        """The child's exit code. Ends both if the supervisor is gone, even by kill -9."""
        hang_up = select.poll()
        hang_up.register(self._jobs, 0)
        while True:
            if hang_up.poll(50):
                os.kill(child, signal.SIGKILL)
                os._exit(0)
            pid, status = os.waitpid(child, os.WNOHANG)
            if pid:
                return os.waitstatus_to_exitcode(status)


def _why_unusable(error: Exception) -> Unusable:
    if line := str(error) if isinstance(error, UsageError) else missing_name(error, "every case"):
        return Unusable(line, has_way_out=True)
    reason, mismatch = describe(error), mismatch_behind(error)
    return Unusable(f"{mismatch}: {reason}" if mismatch else reason)


def _set_environment(setup: Setup) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    os.environ.update(OMP_NUM_THREADS="1", PYTORCH_NVML_BASED_CUDA_CHECK="1", TQDM_DISABLE="1")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # A history's process groups have one rank.
    # Compiling SGLang's few torch.compile helpers would take longer than a whole search.
    os.environ.setdefault("TORCHDYNAMO_DISABLE", "1")
    if not setup.lane.real:
        os.environ.update(
            CUDA_VISIBLE_DEVICES="",
            TRITON_INTERPRET="1",
            TORCHDYNAMO_DISABLE="1",
            SGLANG_FLASHINFER_WORKSPACE_SIZE="1024",
        )
    else:
        os.environ.setdefault("FLASH_ATTENTION_CUTE_DSL_CACHE_ENABLED", "1")
        os.environ.setdefault("FLASH_ATTENTION_CUTE_DSL_CACHE_DIR", str(cache_dir() / "fa4"))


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


def _load_backends(setup: Setup) -> None:
    backends = [find_backend(name) for name in setup.backends]
    if any(backend.driver == SGLANG_DRIVER for backend in backends):
        from specdiff.harness.sglang_adapter import seams, witnesses

        if setup.lane.real:
            names = {part.name for b in backends for part in b.phases or (b,)}
            seams.tap_real_kernels(names)
        else:
            names = set(all_backends())  # An emulating worker serves any of them.
            seams.install_stand_ins(setup.lane.architecture)
        if setup.adapter_file:
            setup.adapter_file.run()
        witnesses.place_witnesses(names, setup.lane.architecture)
    for module in {backend.driver.partition(":")[0] for backend in backends}:
        importlib.import_module(module)
    importlib.import_module("specdiff.harness.workers.tasks")


if __name__ == "__main__":
    # Whatever the code under test prints goes to the log, and stays out of the protocol.
    channels = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    Worker(*channels).run()
