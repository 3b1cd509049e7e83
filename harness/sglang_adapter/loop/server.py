"""Starts SGLang's scheduler in this process, with everything outside it replaced."""

import gc
import importlib
import pkgutil
import sys
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from types import SimpleNamespace
from typing import Any
from unittest import mock

import zmq
from sglang.srt import runtime_context
from sglang.srt.configs import model_config
from sglang.srt.constrained import base_grammar_backend
from sglang.srt.distributed import bootstrap, parallel_state
from sglang.srt.environ import envs
from sglang.srt.managers import scheduler
from sglang.srt.server_args import ServerArgs

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.algorithms.uno import UNO
from specdiff.cases.case import Case
from specdiff.cases.graphs import FULL_PREFILL_REQUESTS, decode_graph_sizes, prefill_graph_sizes
from specdiff.cases.states import checkpoint_spacing
from specdiff.cases.switches import flags_of, variables_of
from specdiff.harness.environment.checkouts import has_rust_sources
from specdiff.harness.environment.older_releases import is_older
from specdiff.harness.faults import Fake, Refused
from specdiff.harness.lane import Lane
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.loop.adapted import adapters_of
from specdiff.harness.sglang_adapter.loop.canary import first_error_kept
from specdiff.harness.sglang_adapter.loop.checkpoints import architectures, file_flags, scratch
from specdiff.harness.sglang_adapter.loop.grammar import ToyGrammars
from specdiff.harness.sglang_adapter.loop.kept_flags import require_kept
from specdiff.harness.sglang_adapter.loop.models import ToyModel, Toys
from specdiff.harness.sglang_adapter.loop.other_rank import rank_of
from specdiff.harness.sglang_adapter.recurrent import TRITON_KERNELS
from specdiff.harness.sglang_adapter.variables import overriding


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


def _server_flags(toys: Toys, lane: Lane) -> dict[str, object]:
    case, backend = toys.case, toys.backend
    prefill, decode = backend.phases or (backend, backend)
    running = case.max_running or len(case.requests)
    ranks = 1 + case.dp_attention  # They share the server's limits.
    return {
        **file_flags(case, toys.models),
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
        **({"speculative_draft_attention_backend": "fa3"} if backend.lends_its_draft(case) else {}),
        "page_size": case.page_size,
        "disable_radix_cache": False,
        "kv_cache_dtype": case.kv_dtype,
        "flashinfer_mla_disable_ragged": True,  # The toy's MLA is always absorbed.
        "disable_hybrid_swa_memory": not case.swa_pool,
        "swa_full_tokens_ratio": 1.0,
        "mem_fraction_static": 0.5,
        "max_total_tokens": case.pool,
        **(
            {"tp_size": ranks, "attn_dp_size": ranks, "enable_dp_lm_head": True}
            if ranks > 1
            else {}
        ),
        "max_running_requests": ranks * running,
        "chunked_prefill_size": ranks * case.prefill_chunk or -1,
        "disable_overlap_schedule": not case.overlap,
        # Admits requests as if they would be short, so that memory runs out.
        "schedule_conservativeness": 0.01,
        "disable_cuda_graph": case.execution == "eager",
        **_prefill_graph_flags(case),
        "enable_cudagraph_gc": True,  # Otherwise a capture undoes the worker's gc.freeze().
        "cuda_graph_bs_decode": decode_graph_sizes(case),
        "enable_mixed_chunk": case.mixed_chunk,
        "speculative_use_rejection_sampling": case.rejection,
        **_state_flags(case, ranks * running),
        **ALGORITHMS[case.algorithm].server_flags(case),
        **flags_of(case),
    }


def _state_flags(case: Case, running: int) -> dict[str, object]:
    if not case.recurrent:
        return {}
    buffer = "no_buffer" if case.no_buffer else "extra_buffer" + "_lazy" * case.lazy_buffer
    return {
        **TRITON_KERNELS,
        "mamba_radix_cache_strategy": buffer,
        "mamba_track_interval": checkpoint_spacing(case),
        # SGLang wants five for each request. So few more that checkpoints are evicted.
        "max_mamba_cache_size": 5 * running + case.seed % 2,
    }


def _environment(case: Case) -> dict[str, str]:
    verify = "compact" if case.compact else "cap-accept" if case.ragged else "static"
    # By default, slots behind a window are freed more seldom than a history is long.
    interval = str(1 + case.seed % 4)
    own = {"SGLANG_RAGGED_VERIFY_MODE": verify, "SGLANG_SWA_EVICTION_INTERVAL": interval}
    own |= variables_of(case)
    if case.selector:  # That kernel is Blackwell's, and holds the real head.
        own["SGLANG_DISABLE_DFLASH2_FUSED_SELECT"] = "1"
    if case.index_topk:  # The toy's MLA is always absorbed.
        own["SGLANG_DSA_PREFILL_DENSE_ATTN_KV_LEN_THRESHOLD"] = "0"
    # Only the radix tree in Python lets its checkpoints be listed with their prefixes.
    if case.recurrent or has_rust_sources(releases.inventory().root):
        own["SGLANG_UNIFIED_RADIX_TREE_CORE_BACKEND"] = "python"
    return own


def _prefill_graph_flags(case: Case) -> dict[str, object]:
    if not case.prefill_graph:
        return {"disable_prefill_cuda_graph": True}
    sizes = prefill_graph_sizes(case)
    flags: dict[str, object] = {"cuda_graph_bs_prefill": sizes}
    if "full_prefill_graph" in case.switches:  # SGLang would allow one request for 512 tokens.
        limits = {"full_prefill_max_req": FULL_PREFILL_REQUESTS, "max_bs": max(sizes)}
        return flags | {"cuda_graph_config": {"prefill": limits}}
    return flags | {"cuda_graph_backend_prefill": "breakable"}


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
def serving(kind: type, toys: Toys, lane: Lane) -> Iterator[Any]:
    """A scheduler of class `kind`. SGLang's process-wide settings are cleared afterwards."""
    algorithm = ALGORITHMS[toys.case.algorithm]
    target, draft = architectures(toys.case)
    named = {target: algorithm.toy_target, draft: algorithm.toy_draft}
    models = {key: partial(pkgutil.resolve_name(toy), toys) for key, toy in named.items() if toy}
    registry = Registry(models)
    chunked = {target: toys.models.target_layers[0].chunk, draft: toys.models.draft_layers[0].chunk}
    channels = importlib.import_module("sglang.srt.managers.scheduler_components.ipc_channels")
    _freeze_imports(len(sys.modules))
    with ExitStack() as stack:
        for patch in (
            mock.patch.object(channels, "get_zmq_socket", return_value=EmptySocket()),
            mock.patch.object(scheduler, "create_scheduler_watchdog", return_value=None),
            mock.patch.object(scheduler, "create_load_snapshot_writer", return_value=None),
            # Other workers change the free memory while SGLang measures it.
            mock.patch.object(*releases.holder("_profile_available_bytes"), return_value=1 << 30),
            # Each capture asks whether anything is frozen, and counting takes a tenth of a second.
            mock.patch.object(gc, "get_freeze_count", return_value=1),
            # Reverts have been applied to the source already.
            mock.patch.object(scheduler, "maybe_revert_pr_fix"),
            # SGLang goes by Llama 4's name.
            mock.patch.object(
                model_config, "is_local_attention_model", lambda names: bool(chunked.get(names[0]))
            ),
            mock.patch.dict(base_grammar_backend.GRAMMAR_BACKEND_REGISTRY, none=ToyGrammars),
            overriding(_environment(toys.case)),
            envs.SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE.override(
                f"file://{scratch() / uuid.uuid4().hex}"
            ),
        ):
            stack.enter_context(patch)
        if algorithm is UNO:
            loader = "sglang.srt.speculative.uno_lora.init_uno_lora_manager"
            stack.enter_context(mock.patch(loader, adapters_of))
        if "kv_canary" in toys.case.switches:
            stack.enter_context(first_error_kept())
        if "trtllm_mla" in toys.backend.name:
            # The toy's MLA is always absorbed, which this backend expects only in a prefill graph.
            in_graph = "srt.layers.attention.trtllm_mla_backend.is_in_tc_piecewise_cuda_graph"
            stack.enter_context(mock.patch(f"sglang.{in_graph}", return_value=True))
        sys.modules["sglang.srt.models.registry"] = SimpleNamespace(ModelRegistry=registry)  # type: ignore[assignment]
        stack.callback(_forget_the_server)
        spawn_ranks = getattr(runtime_context, "SpawnRanks", None)
        ranks = spawn_ranks and spawn_ranks(world_rank=rank_of(toys.case), dp_rank=None, gpu_id=0)
        with _refusals():
            server_args = ServerArgs(**(flags := _server_flags(toys, lane)))
            releases.call(
                runtime_context.publish, server_args=server_args, role="scheduler", ranks=ranks
            )
            if not is_older(releases.inventory().root):
                require_kept(server_args, flags, toys.case)
            server = releases.call(
                kind,
                server_args=server_args,
                port_args=NoPorts(),
                dp_rank=None,
                **dict.fromkeys(
                    ("gpu_id", "tp_rank", "moe_ep_rank", "pp_rank", "attn_cp_rank", "moe_dp_rank"),
                    0,
                ),
            )
        yield server


@cache
def _freeze_imports(modules: int) -> None:
    """Keeps newly imported modules out of the garbage collection that precedes each capture."""
    gc.collect()
    gc.freeze()


def _forget_the_server() -> None:
    parallel_state.destroy_model_parallel()
    parallel_state.destroy_distributed_environment()
    if hasattr(bootstrap, "reset_parallel_initialised"):
        bootstrap.reset_parallel_initialised()
    runtime_context.reset_context()
    if invariant := sys.modules.get("sglang.srt.batch_invariant_ops"):
        invariant.disable_batch_invariant_mode()  # It replaces torch's products for the process.
    # Graph runners share buffers by name and size, and the next server would inherit their values.
    getattr(*releases.holder("_forward_input_buffer_pool"), {}).clear()
    releases.replace("_process_shared", None)
