"""Starts SGLang's scheduler on a case's real classes, with its own defaults wherever they fit."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.cases.features import flags_of, variables_of
from specdiff.cases.features.graphs import decode_graph_sizes
from specdiff.cases.features.states import checkpoint_spacing
from specdiff.cases.models.configs import as_toys, draft_config, target_config
from specdiff.cases.models.records import DEFAULT, DRAFTS, TARGETS
from specdiff.cases.models.tiny import END_TOKEN, VOCAB_SIZE
from specdiff.harness.backends.record import Backend
from specdiff.harness.backends.registry import find_backend
from specdiff.harness.hooks import Function, installed, wrap
from specdiff.harness.lane import Lane
from specdiff.harness.sglang_adapter.features import ADAPTERS, adapters_hooked, adapters_of
from specdiff.harness.sglang_adapter.features.sparse import prepare_sparse_kernels
from specdiff.harness.sglang_adapter.loop.model_files import model_folder, text_of
from specdiff.harness.sglang_adapter.loop.server import started
from specdiff.harness.sglang_adapter.models.emulation import EMULATED, prepare
from specdiff.harness.sglang_adapter.models.loading import LOADING, RealRegistry
from specdiff.harness.sglang_adapter.models.outputs import READING
from specdiff.harness.sglang_adapter.recurrent import TRITON_KERNELS

STATES_PER_REQUEST = 8


@wrap("sglang.srt.constrained.base_grammar_backend:BaseGrammarBackend.get_cached_or_future_value")
def _compiled_at_once(get: Function, *args: Any, **kwargs: Any) -> Any:
    """The ticks would otherwise depend on the thread that compiles a grammar."""
    grammar, cached = get(*args, **kwargs)
    if isinstance(grammar, Future):
        grammar.result()
    return grammar, cached


@contextmanager
def hooked(case: Case, lane: Lane) -> Iterator[None]:
    states = [] if lane.real or not as_toys(case).recurrent else [ADAPTERS["state"]]
    compiling = torch.compiler.set_stance("default") if lane.real else nullcontext()
    with (
        compiling,
        adapters_hooked([*adapters_of(case), *states], lane),
        installed((*LOADING, *READING, _compiled_at_once, *(() if lane.real else EMULATED))),
    ):
        yield


def serving(backend: Backend, case: Case, lane: Lane) -> AbstractContextManager[Any]:
    records = TARGETS[case.model], DRAFTS[case.draft]
    variables: dict[str, object] = {
        "SGLANG_JIT_DEEPGEMM_PRECOMPILE": False,
        # By default, slots behind a window are freed more seldom than a history is long.
        "SGLANG_SWA_EVICTION_INTERVAL": 1 + case.seed % 4,
    }
    variables |= records[0].variables | records[1].variables | variables_of(case)
    if backend.name == DEFAULT and not lane.real:
        backend = find_backend(records[0].backend)
    if not lane.real:
        prepare()
        prepare_sparse_kernels(backend, lane)
    return started(lambda: _flags(backend, case, lane), variables, RealRegistry())


def _flags(backend: Backend, case: Case, lane: Lane) -> dict[str, object]:
    recurrent, end = as_toys(case).recurrent, text_of([END_TOKEN])
    flags: dict[str, object] = {
        "model_path": model_folder(target_config(case), VOCAB_SIZE, end),
        # Beside some configs, `transformers` would take the family's own class of tokenizer.
        "tokenizer_path": model_folder({"model_type": "llama"}, VOCAB_SIZE, end),
        "skip_tokenizer_init": case.asks.isdisjoint(("grammar", "min_tokens", "stop_text")),
        "enable_return_hidden_states": "hidden_states" in case.asks,
        "device": lane.device,
        "dtype": case.dtype,
        "random_seed": 0,
        "context_length": case.context_len,
        "page_size": case.page_size,
        "max_total_tokens": case.pool,
        "max_running_requests": case.attn_dp * case.most_running,
        "mem_fraction_static": 0.5,
        "swa_full_tokens_ratio": 1.0,
        "chunked_prefill_size": -1,
        "disable_overlap_schedule": True,
        # Admits requests as if they would be short, so that memory runs out.
        "schedule_conservativeness": 0.01,
        "disable_cuda_graph": case.execution == "eager",
        "disable_prefill_cuda_graph": True,
        "enable_cudagraph_gc": True,  # Otherwise a capture undoes the worker's gc.freeze().
        "cuda_graph_bs_decode": decode_graph_sizes(case),
    }
    if case.topk and case.algorithm != "ngram":
        config = draft_config(case) or target_config(case)
        flags["speculative_draft_model_path"] = model_folder(config, VOCAB_SIZE, end)
    if recurrent:
        flags["max_mamba_cache_size"] = STATES_PER_REQUEST * case.attn_dp * case.most_running
        flags["mamba_track_interval"] = checkpoint_spacing(as_toys(case))
    if backend.name != DEFAULT:
        prefill, decode = backend.phases or (backend, backend)
        flags["attention_backend"] = "triton" if backend.phases else backend.name
        flags |= {
            "prefill_attention_backend": prefill.name,
            "decode_attention_backend": decode.name,
        }
    if not lane.real:
        flags |= {"grammar_backend": "none", "sampling_backend": "pytorch"}
        flags |= TRITON_KERNELS if recurrent else {}
    for adapter in adapters_of(case):
        flags |= adapter.flags(case)
    flags |= ALGORITHMS[case.algorithm].server_flags(case) if case.topk else {}
    return flags | flags_of(case) | TARGETS[case.model].flags | DRAFTS[case.draft].flags
