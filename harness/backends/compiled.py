"""Which kernels a case makes SGLang and its libraries compile on a GPU.

These are forecasts, for planning. A wrong one costs time, since a worker then compiles the kernel
as it runs the case. It never changes a verdict.
"""

from collections.abc import Iterator
from typing import NamedTuple

from specdiff.cases.case import Case
from specdiff.cases.features.asks import ASKS
from specdiff.cases.validity import MLA_HEAD_DIM, MLA_VALUE_DIM
from specdiff.ci.gpu_classes import Architecture
from specdiff.reference.modes import Layout, Mode

# SGLang's small CUDA kernels, by the function that first compiles each.
STORE, MLA_STORE = "can_use_store_cache", "can_use_set_mla_kv_buffer"
FP8_STORE, POSITIONS = "fused_fp8_qkv_kv_cache", "clamp_position_cuda"
HELPERS = (STORE, MLA_STORE, FP8_STORE, POSITIONS)
# Modules that are compiled by a call of their own, which needs no case.
FIELD_COPY, ARGMAX, TREE, CORPUS = "small_field_copy", "argmax", "speculative_tree", "ngram_corpus"
COUNTS, PENALTIES = "penalty_counts", "verify_penalties"
CANARY = ("canary_write", "canary_verify", "canary_plan", "canary_swa_plan")
ACTIVATION, ROTARY, ROPE_STORE = "activation", "rotary_embedding", "rope_scale_store"
SAMPLING, TOP_K = "FlashInfer sampling", "FlashInfer top-k"
_TOY_HEAD_DIM = 64
# FA4 splits a row between blocks if it can have more keys than this.
_UNSPLIT_KEYS = 512


class Kernel(NamedTuple):
    kind: str
    variant: str
    seconds: int  # about how long one core takes to compile it

    @property
    def is_slow(self) -> bool:
        """Whether a timed search starts without it."""
        return self.seconds > 100

    def __str__(self) -> str:
        return f"{self.kind.removeprefix('can_use_')} {self.variant}".strip()


def _kernel(kind: str, seconds: int, **variant: object) -> Kernel:
    words = (name if on is True else f"{name}={on}" for name, on in variant.items() if on)
    return Kernel(kind, ",".join(words), seconds)


def _types(case: Case) -> str:
    return f"{case.dtype}/{case.kv_dtype}" if case.fp8 else case.dtype


def _shape(case: Case) -> dict[str, object]:
    heads = f"{case.head_dim}/{case.v_head_dim}" if case.v_head_dim else case.head_dim
    return {"type": _types(case), "head": heads, "group": case.q_heads // case.kv_heads}


def _windows(case: Case) -> list[bool]:
    """For each kind of layer, whether it has a window."""
    return [True, False] if case.window and case.full_layers else [bool(case.window)]


def helpers(case: Case, architecture: Architecture) -> Iterator[Kernel]:
    """What SGLang compiles around any backend."""
    size = 1 if case.fp8 else 2
    if case.mla:
        yield _kernel(MLA_STORE, 16, bytes=size * case.value_dim)
    else:
        rows = (size * case.kv_heads * dim for dim in (case.head_dim, case.value_dim))
        yield _kernel(STORE, 16, bytes="/".join(map(str, rows)))
    if case.layout == Layout.ONE:
        yield _kernel(POSITIONS, 16)


def of_a_server(case: Case) -> Iterator[Kernel]:
    """What a history or a sampling compiles besides its attention."""
    if case.mode == Mode.SAMPLING or "sampling" in case.asks:
        yield Kernel(SAMPLING, "", 200)
    # A block's verify selects with it once a request has a finite top_k, as one with masks does.
    selects = case.algorithm == "uno" or "sampling_masks" in case.switches
    if (selects and "sampling" in case.asks) or (case.algorithm == "uno" and case.topk > 1):
        yield Kernel(TOP_K, "", 400)
    kinds = [FIELD_COPY, ARGMAX, TREE, *[CORPUS] * (case.algorithm == "ngram")]
    kinds += CANARY if "kv_canary" in case.switches else ()
    kinds += () if case.asks.isdisjoint(ASKS["penalties"][1]) else (COUNTS, PENALTIES)
    kinds += (ACTIVATION, ROTARY, ROPE_STORE) if case.has_real_models else ()
    yield from (Kernel(kind, "", 16) for kind in kinds)


def with_toy_heads(case: Case) -> Case:
    keys, values = (MLA_HEAD_DIM, MLA_VALUE_DIM) if case.mla else (_TOY_HEAD_DIM, 0)
    return case.replace(q_heads=1, kv_heads=1, head_dim=keys, v_head_dim=values)


def of_the_models(case: Case) -> Kernel:
    """Triton's many small kernels, and whatever else the history's kind of model needs."""
    pair = {"model": case.model, "draft": case.draft} if case.has_real_models else {}
    state = case.recurrent and case.state
    return _kernel("history", 20, algorithm=case.algorithm, state=state, **pair)


def fa3(case: Case, architecture: Architecture) -> Iterator[Kernel]:
    yield from (fa4 if case.head_dim > 256 and not case.mla else helpers)(case, architecture)


def fa4(case: Case, architecture: Architecture) -> Iterator[Kernel]:
    yield from helpers(case, architecture)
    yield from bare_fa4(case, architecture)


def bare_fa4(case: Case, architecture: Architecture) -> Iterator[Kernel]:
    lengths = [r.prefix + case.new_tokens(r) for batch in case.batches for r in batch]
    keys = max(lengths, default=0)
    if lengths and case.execution == "graph":
        keys = case.context_len + case.draft_tokens
    # A V that is much wider than K does not compile on Hopper, and so is tried again for each case.
    seconds = 600 if case.value_dim > case.head_dim else 13
    tree = case.topk > 1 and (case.has_trees or case.grows_branches)
    for window in _windows(case):
        yield _kernel(
            "FA4",
            seconds,
            **_shape(case),
            window=window,
            tree=tree,
            bidirectional=case.bidirectional,
            chunks=bool(case.kv_capacity),
            sinks=case.sinks,
            softcap=case.softcap,
            tile_pages=case.page_size == 128,
            split=min(keys, case.window + 128 if window else keys) > _UNSPLIT_KEYS,
        )
        if tree and case.page_size == 128:  # The second pass has pages of one.
            yield _kernel("FA4", seconds, **_shape(case), window=window, tree=True)


def trtllm_mha(case: Case, architecture: Architecture) -> Iterator[Kernel]:
    for kernel in helpers(case, architecture):
        fused = kernel.kind == STORE and case.fp8
        yield _kernel(FP8_STORE, 16, type=case.dtype) if fused else kernel
    if architecture == Architecture.BLACKWELL:  # There the kernels come ready built.
        return
    if case.mode.record.prefills or case.mode == Mode.DLLM_EXTEND:
        yield _kernel("FMHAv2", 45, type=_types(case), head=case.head_dim)
        return
    queries = case.draft_tokens if case.layout in (Layout.TREE, Layout.CHAIN) else 1
    for window in _windows(case):
        yield _kernel("XQA", 22, **_shape(case), page=case.page_size, window=window, rows=queries)


def triton(case: Case, architecture: Architecture) -> Iterator[Kernel]:
    yield from helpers(case, architecture)
    for window in _windows(case):
        yield _kernel(
            "Triton",
            4,
            **_shape(case),
            decode=case.layout in (Layout.ONE, Layout.BRANCHES),
            window=window and case.window,
            sinks=case.sinks,
            softcap=case.softcap,
            temperature=case.temperature_len,
        )


def flashinfer(case: Case, architecture: Architecture) -> Iterator[Kernel]:
    yield from helpers(case, architecture)
    for window in _windows(case):
        yield _kernel(
            "FlashInfer",
            400,
            type=_types(case),
            head=case.head_dim,
            prefill=case.mode.record.prefills,
            window=window,
            softcap=bool(case.softcap),
        )


def flashmla(case: Case, architecture: Architecture) -> Iterator[Kernel]:
    yield from (flashinfer if case.mode.record.prefills else helpers)(case, architecture)


def dsa(case: Case, architecture: Architecture) -> Iterator[Kernel]:
    yield from helpers(case, architecture)
    yield _kernel("indexer", 60, prefill=case.mode.record.prefills)
