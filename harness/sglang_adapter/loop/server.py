"""Starts SGLang's scheduler in this process, with everything outside it replaced."""

import gc
import pkgutil
import sys
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import zmq
from sglang.srt.distributed.parallel_state import (
    destroy_distributed_environment,
    destroy_model_parallel,
)
from sglang.srt.managers.scheduler import Scheduler
from sglang.srt.runtime_context import reset_context
from sglang.srt.server_args import ServerArgs

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.cases.features import flags_of, variables_of
from specdiff.cases.features.graphs import decode_graph_sizes
from specdiff.harness.device.streams.placement import Placement
from specdiff.harness.device.streams.tags import DeviceName
from specdiff.harness.environment.checkouts import has_rust_sources
from specdiff.harness.environment.releases import is_older
from specdiff.harness.faults import Fake, Refused, Stub
from specdiff.harness.hooks import decorate, installed, replace, replace_module, returning, setting
from specdiff.harness.lane import Lane
from specdiff.harness.names import Name, call, keywords
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features import adapters_of
from specdiff.harness.sglang_adapter.features.memory import available_bytes
from specdiff.harness.sglang_adapter.loop.grammar import ToyGrammars
from specdiff.harness.sglang_adapter.loop.model_files import architectures, file_flags, scratch
from specdiff.harness.sglang_adapter.loop.models import ToyModel, Toys
from specdiff.harness.sglang_adapter.variables import overriding
from specdiff.harness.trace.events import Started

_SCHEDULING, _EXECUTOR = "sglang.srt.managers.scheduler", "sglang.srt.model_executor"
_RESOLVED = Name("sglang.srt.arg_groups.overrides:resolution_result")
_RESET_PARALLEL = Name("sglang.srt.distributed.bootstrap:reset_parallel_initialised")
_SHARED_INPUTS = Name(f"{_EXECUTOR}.input_buffers:_forward_input_buffer_pool")
_SHARED_OUTPUTS = Name(f"{_EXECUTOR}.graph_shared_output:GraphSharedOutput._process_shared")
_STAGE = "specdiff.harness.sglang_adapter.loop.stages:StageToy"
_OLD_RANKS = ("gpu_id", "tp_rank", "moe_ep_rank", "pp_rank", "attn_cp_rank", "moe_dp_rank")


class Registry(Fake):
    """A registry of the toy models only. SGLang's own imports all its models, which is slow."""

    def __init__(self, models: Mapping[str, Callable[..., ToyModel]]) -> None:
        self.models = models

    def get_supported_archs(self) -> list[str]:
        return list(self.models)

    def is_arch_supported(self, architecture: str) -> bool:
        return architecture in self.models

    def resolve_model_cls(self, architectures: list[str]) -> tuple[object, str]:
        return self.models[architectures[0]], architectures[0]


class NoPorts(Fake):
    nccl_port = 0
    scheduler_input_ipc_name = rpc_ipc_name = tokenizer_ipc_name = detokenizer_ipc_name = None


class EmptySocket(Fake):
    """A socket that never has a message: the driver hands requests to the scheduler directly."""

    def recv(self, *args: object, **kwargs: object) -> None:
        raise zmq.Again

    recv_pyobj = recv


def _is_chunked(names: list[str]) -> bool:
    models, (target, _) = current.history.toys.models, architectures(current.case)
    return bool((models.target_layers if names[0] == target else models.draft_layers)[0].chunk)


_ALONE = (
    returning(f"{_SCHEDULING}_components.ipc_channels:get_zmq_socket", EmptySocket()),
    returning(f"{_SCHEDULING}:create_scheduler_watchdog"),
    returning(f"{_SCHEDULING}:create_load_snapshot_writer"),
    returning(f"{_SCHEDULING}:maybe_revert_pr_fix"),  # Reverts are in the source already.
    # Other workers change the free memory while SGLang measures it.
    replace(
        "sglang.srt.mem_cache.kv_cache_configurator:KVCacheConfigurator._profile_available_bytes",
        lambda *args, **kwargs: available_bytes(current.case),
    ),
    # Each capture asks whether anything is frozen, and counting takes a tenth of a second.
    returning("gc:get_freeze_count", 1),
)
_FOR_TOYS = (
    # SGLang goes by Llama 4's name.
    replace("sglang.srt.configs.model_config:is_local_attention_model", _is_chunked),
    decorate(
        "sglang.srt.constrained.base_grammar_backend:GRAMMAR_BACKEND_REGISTRY",
        lambda backends: backends | {"none": ToyGrammars},
    ),
)
# The toy's MLA is always absorbed, which trtllm_mla expects only in a prefill graph.
_ABSORBING = returning(
    "sglang.srt.layers.attention.trtllm_mla_backend:is_in_tc_piecewise_cuda_graph", True
)


def _server_flags(toys: Toys, lane: Lane) -> dict[str, object]:
    """With every feature off. Each that is on then sets its own."""
    case, backend = toys.case, toys.backend
    prefill, decode = backend.phases or (backend, backend)
    flags = file_flags(case, toys.models) | {
        "load_format": "dummy",
        "skip_tokenizer_init": case.asks.isdisjoint(("grammar", "min_tokens", "stop_text")),
        "grammar_backend": "none",
        "sampling_backend": "pytorch",
        "enable_return_hidden_states": "hidden_states" in case.asks,
        "device": lane.device,
        "random_seed": 0,
        # With a backend for each phase, the server checks only this one for paged trees.
        "attention_backend": "triton" if backend.phases else backend.name,
        "prefill_attention_backend": prefill.name,
        "decode_attention_backend": decode.name,
        "page_size": case.page_size,
        "disable_radix_cache": False,
        "kv_cache_dtype": case.kv_dtype,
        "flashinfer_mla_disable_ragged": True,  # The toy's MLA is always absorbed.
        "disable_hybrid_swa_memory": True,
        "swa_full_tokens_ratio": 1.0,
        "mem_fraction_static": 0.5,
        "max_total_tokens": case.pool,
        "max_running_requests": case.attn_dp * case.most_running,
        "chunked_prefill_size": -1,
        "disable_overlap_schedule": True,
        # Admits requests as if they would be short, so that memory runs out.
        "schedule_conservativeness": 0.01,
        "disable_cuda_graph": case.execution == "eager",
        "disable_prefill_cuda_graph": True,
        "enable_cudagraph_gc": True,  # Otherwise a capture undoes the worker's gc.freeze().
        "cuda_graph_bs_decode": decode_graph_sizes(case),
    }
    if backend.draft_runs_on_fa3(case):
        flags["speculative_draft_attention_backend"] = "fa3"
    for adapter in adapters_of(case):
        flags |= adapter.flags(case)
    return flags | ALGORITHMS[case.algorithm].server_flags(case) | flags_of(case)


def _environment(case: Case) -> dict[str, object]:
    variables: dict[str, object] = {
        "SGLANG_RAGGED_VERIFY_MODE": "static",
        # By default, slots behind a window are freed more seldom than a history is long.
        "SGLANG_SWA_EVICTION_INTERVAL": 1 + case.seed % 4,
    }
    for adapter in adapters_of(case):
        variables |= adapter.variables(case)
    return variables | variables_of(case)


@contextmanager
def _refusals() -> Iterator[None]:
    """Turns an error that SGLang raises on purpose as it starts into a refusal."""
    try:
        yield
    except AssertionError as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        starts_runner = "/runner/" in place.filename and place.name == "__init__"
        if starts_runner and " does not support " in str(error):
            raise Refused("no server", f"SGLang does not start: {error}") from error
        raise
    except (ValueError, NotImplementedError) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        checks = "/arg_groups/" in place.filename or place.filename.endswith("/server_args.py")
        checks |= place.filename.endswith("/scheduler.py") and place.name.startswith("check_")
        starting = place.name in ("__init__", "init_attention_backends")
        starts_worker = "/speculative/" in place.filename and starting
        if (checks or starts_worker) and (place.line or "").startswith("raise "):
            message = f"SGLang does not start: {error} ({place.name})"
            raise Refused("no server", message) from error
        raise


@contextmanager
def serving(toys: Toys, lane: Lane) -> Iterator[Any]:
    """A scheduler of toy models."""
    algorithm = ALGORITHMS[toys.case.algorithm]
    target, draft = architectures(toys.case)
    named = {
        target: _STAGE if toys.case.pp > 1 else algorithm.toy_target,
        draft: algorithm.toy_draft,
    }
    models = {key: partial(pkgutil.resolve_name(toy), toys) for key, toy in named.items() if toy}
    hooks = (*_FOR_TOYS, _ABSORBING) if "trtllm_mla" in toys.backend.name else _FOR_TOYS
    flags = partial(_server_flags, toys, lane)
    with installed(hooks), started(flags, _environment(toys.case), Registry(models)) as server:
        yield server


@contextmanager
def started(
    server_flags: Callable[[], dict[str, object]], variables: dict[str, object], registry: object
) -> Iterator[Any]:
    """A scheduler. SGLang's process-wide settings are cleared afterwards."""
    own = {"SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE": f"file://{scratch() / uuid.uuid4().hex}"}
    if has_rust_sources(releases.root()):
        own["SGLANG_UNIFIED_RADIX_TREE_CORE_BACKEND"] = "python"
    with (
        installed(_ALONE),
        overriding(own | variables),
        replace_module("sglang.srt.models.registry", Stub(ModelRegistry=registry)),
        ExitStack() as stack,
    ):
        _freeze_imports(len(sys.modules))
        stack.callback(_forget_the_server)
        with _refusals():
            device = {"device": DeviceName("cpu")} if Placement.active else {}
            flags = keywords(ServerArgs, server_flags())
            server_args = ServerArgs(**flags | device)
            releases.publish_as_rank(server_args, current.place.rank)
            if not is_older(releases.root()):
                server_args.check_server_args()
                given = {flag: flags[flag] for flag in flags if flag not in device}
                both = {f: (str(v), str(_RESOLVED(server_args, f))) for f, v in given.items()}
                current.write(Started(both))
            ranks = dict.fromkeys(_OLD_RANKS, 0) | {"dp_rank": None}
            server = call(Scheduler, ranks, server_args=server_args, port_args=NoPorts())
        yield server


@cache
def _freeze_imports(modules: int) -> None:
    """Keeps newly imported modules out of the garbage collection that precedes each capture."""
    gc.collect()
    gc.freeze()


def _forget_the_server() -> None:
    destroy_model_parallel()
    destroy_distributed_environment()
    if reset := _RESET_PARALLEL.find():
        reset()
    reset_context()
    if invariant := sys.modules.get("sglang.srt.batch_invariant_ops"):
        invariant.disable_batch_invariant_mode()  # It replaces torch's products for the process.
    # Graph runners share buffers by name and size, and the next server would inherit their values.
    (_SHARED_INPUTS.find() or {}).clear()
    setting(_SHARED_OUTPUTS, None)
