"""The traits: options of a model or a server that a case has or lacks, one record each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any, Literal, get_args

from specdiff.cases.case import CONTEXT_MARGIN, Ask, Case, Penalty, StateKind
from specdiff.cases.switches import SWITCHES, Switch
from specdiff.reference.modes import Mode

Value = int | str
# Traits are drawn stage by stage: how far a layer looks, the rest of the layer, then what depends
# on the mode. A history draws only its own.
Stage = Literal["reach", "layer", "pass", "history"]
STATE_MODES = (Mode.EXTEND, Mode.DECODE, Mode.MIXED, Mode.TARGET_VERIFY, Mode.LOOP)
SPARSE_FIELDS = {"sparse", "index_topk", "own_chain", "index_share", "older_topk", "unfused_topk"}
STATE_FIELDS = {
    "no_buffer",
    "lazy_buffer",
    "replay_ssm",
    "unpacked_decode",
    "decode_ring",
    "checked_slots",
    "stable_rows",
    "fused_kda_verify",
}
SPARSE_ALGORITHMS = ("eagle", "ngram", "dflash", "dspark")


@dataclass(frozen=True)
class Field:
    """A name that `--where` takes: a field of Case, unless `derive` computes it."""

    name: str
    help: str
    derive: Callable[[Case], Value] | None = None
    _: KW_ONLY
    words: tuple[str, ...] = ()  # its values, if they are not numbers
    of_batches: bool = False  # known only once the batches are drawn


@dataclass(frozen=True, kw_only=True)
class Trait(Field):
    """A field that is off at its default."""

    stage: Stage | None = None  # None: the generator has code of its own for it
    values: Callable[[Case], Sequence[int]] = lambda case: (1,)
    percent: int = 12
    most: int = 1
    # What must hold while it is on, by the rule's text. It is drawn only where they hold.
    rules: Mapping[str, Callable[[Case], object]] = field(default_factory=dict)
    # The only backends that take it; the rest refuse it. Empty: every driver handles it.
    served_by: tuple[str, ...] = ()
    implies: tuple[str, ...] = ()  # switches that it turns on
    needed_by: tuple[str, ...] = ()  # asking for one of these fields asks for it too
    yields_to: tuple[str, ...] = ()  # asking for one of these fields leaves it off
    shrinks_with: tuple[str, ...] = ()  # fields that the shrinker resets along with it
    paired: bool = True  # whether a run covers it with each other trait, mode and execution
    in_plain_cases: bool = False  # whether it may be on in the cases of the covering grid

    @property
    def off(self) -> Value:
        return self.words[0] if self.words else 0

    @property
    def condition(self) -> str:
        """The `--where` clause that selects it."""
        return self.name + (f"={self.words[1]}" if self.words else ">0" if self.most > 1 else "=1")

    def broken_rule(self, case: Case) -> str | None:
        return next((rule for rule, holds in self.rules.items() if not holds(case)), None)


def _overshoot(case: Case) -> int:
    if case.is_history:
        # Under overlap a step runs on top of an accepted run that has ended the request.
        beyond = case.most_draft_tokens + case.overlap * (case.most_steps + 1)
        return max(0, max(map(case.seq_len, case.requests)) + beyond - case.context_len)
    ends = (r.prefix + case.depth(r) for batch in case.batches for r in batch)
    return max(0, max(ends) - case.context_len)


def _full_batch(case: Case) -> bool:
    if case.is_history or case.padding or case.spare:
        return False
    return min(map(case.seq_len, case.requests)) == case.context_len - CONTEXT_MARGIN


def _local(case: Case) -> bool:
    return bool(case.window or case.chunk)


def _may_share_its_index(case: Case) -> bool:
    return bool(case.index_topk) and not case.own_chain


def _prefill_chunks(case: Case) -> list[int]:
    """A recurrent model's prompts are longer, so as to reach its checkpoints."""
    sizes = (16, 32, 48, 64, 80) if case.recurrent else (n * case.page_size for n in (1, 2, 3, 5))
    return [size for size in sizes if size >= 3 and size % case.page_size == 0] or [case.page_size]


# A trait that a run need not pair with the others, and that may be on in any case.
_minor_trait = partial(Trait, paired=False, in_plain_cases=True)
_NOT_MLA = {"mla layers have no window, chunk, sinks or softcap": lambda case: not case.mla}
_HAS_CONFIDENCE = {
    "a ragged dflash needs a selector": lambda case: case.algorithm != "dflash" or case.selector
}


def _setting(name: str, help: str, *algorithms: str, percent: int = 30, **more: Any) -> Trait:
    """A setting that only these algorithms have."""
    rule = f"{name} is for {' and '.join(algorithms)}"
    rules = {rule: lambda case: case.algorithm in algorithms, **more.pop("rules", {})}
    help = f"With `{'` or `'.join(algorithms)}`: {help}"
    return _minor_trait(name, help, stage="history", percent=percent, rules=rules, **more)


# What the requests of a history may ask for, by the field that says whether any does.
ASKS: dict[str, tuple[str, tuple[Ask, ...]]] = {
    "penalties": ("a penalty, or a least number of tokens", get_args(Penalty)),
    "bias": ("a logit bias", ("bias",)),
    "grammar": ("a grammar", ("grammar",)),
    "sampling": ("sampling, with a `top_p` that leaves one token", ("sampling",)),
    "stop_text": ("a stop string", ("stop_text",)),
    "logprobs": ("logprobs", ("logprobs",)),
    "hidden_states": ("hidden states", ("hidden_states",)),
}


def _asking(name: str) -> Trait:
    what, asks = ASKS[name]
    help = f"In a history: some request asks for {what}"
    return _minor_trait(name, help, lambda case: not case.asks.isdisjoint(asks), of_batches=True)


def _switched(switch: Switch) -> Trait:
    return Trait(
        switch.name,
        f"A switch for {switch.needs}: {switch.help}",
        lambda case: switch.name in case.switches,
        of_batches=True,
        rules={f"{switch.name} needs {switch.needs}": switch.fits},
        paired=False,
    )


TRAITS = (
    Trait(
        "window",
        "A sliding window: the positions that a query sees besides its own",
        stage="reach",
        values=lambda case: (1, 2, 3, 4, 7, 8, 15, 16, 31, 63, 127, 128, 1023),
        percent=24,
        most=1 << 20,
        rules=_NOT_MLA,
        needed_by=("swa_pool", "full_layers", "local"),
        yields_to=("chunk",),
        shrinks_with=("full_layers", "swa_pool"),
    ),
    Trait(
        "swa_pool",
        "The window or chunked layers have a KV pool of their own",
        stage="layer",
        percent=40,
        rules={"swa_pool needs a window or a chunk": _local},
        implies=("full_layers",),
        in_plain_cases=True,
    ),
    Trait(
        "full_layers",
        "The model has full layers beside its window or chunked ones",
        stage="layer",
        percent=40,
        rules={"full_layers needs a window or a chunk to differ from": _local},
        shrinks_with=("swa_pool",),
        in_plain_cases=True,
    ),
    Trait(
        "chunk",
        "Chunked attention: the size of the aligned block that a query stays in",
        stage="reach",
        values=lambda case: [n for n in (4, 8, 16, 32, 64, 128, 256, 512) if n >= case.page_size],
        percent=6,
        most=1 << 20,
        rules={
            **_NOT_MLA,
            "a layer has a window or a chunk, not both": lambda case: not case.window,
            "chunk must be a multiple of page_size": lambda case: case.chunk % case.page_size == 0,
        },
        shrinks_with=("full_layers", "swa_pool"),
    ),
    Trait("sinks", "Attention sinks", stage="layer", rules=_NOT_MLA),
    Trait(
        "softcap",
        "The logit cap",
        stage="layer",
        values=lambda case: (2, 30, 50),
        most=1000,
        rules=_NOT_MLA,
    ),
    Trait("kv_dtype", "The KV cache's type", words=("auto", "fp8_e4m3", "fp8_e5m2")),
    Trait(
        "unequal_heads",
        "V's head size differs from K's",
        lambda case: not case.mla and case.value_dim != case.head_dim,
    ),
    Trait(
        "bidirectional",
        "`ENCODER_ONLY` layers. A verify with them is a block draft's own pass",
        rules={"mla layers are causal": lambda case: not case.mla},
        shrinks_with=("bidirectional_decoder",),
        in_plain_cases=True,
    ),
    Trait("mla", "Latent attention", shrinks_with=("kv_capacity", "head_dim", "v_head_dim")),
    Trait(
        "kv_capacity",
        "In MLA prefill, the keys of one pass; more come in chunks. 0 is SGLang's default",
        of_batches=True,
        most=1 << 20,
        rules={
            "kv_capacity is for MLA prefill, and at least the number of requests": lambda case: (
                case.expands_mla and case.kv_capacity >= len(case.requests)
            )
        },
        in_plain_cases=True,
    ),
    Trait(
        "overshoot",
        "How many positions past `context_len` speculation reaches",
        _overshoot,
        of_batches=True,
        most=1 << 20,
    ),
    _minor_trait(
        "host_lens",
        "The batch is made to carry `seq_lens_cpu`, as those without speculation do",
        lambda case: case.host_lens or not case.judged_mode.speculative,
        stage="pass",
        percent=35,
        rules={
            "host_lens is a choice only in speculative modes": lambda c: c.judged_mode.speculative
        },
    ),
    _minor_trait(
        "bidirectional_decoder",
        "The bidirectional layers are `DECODER_BIDIRECTIONAL` instead",
        stage="pass",
        percent=30,
        rules={"bidirectional_decoder needs bidirectional": lambda case: case.bidirectional},
    ),
    Trait(
        "late_tree",
        "A verify is planned before its tree exists, as with `SGLANG_ENABLE_OVERLAP_PLAN_STREAM`",
        stage="pass",
        rules={
            "late_tree is for target_verify in a graph": lambda case: (
                case.mode == Mode.TARGET_VERIFY and case.execution == "graph"
            )
        },
    ),
    Trait(
        "swa_target",
        "A draft without window layers, whose target has a separate SWA pool",
        stage="pass",
        rules={
            "swa_target is for a draft mode with neither swa_pool nor mla": lambda case: (
                case.mode.record.on_draft and not (case.swa_pool or case.mla)
            )
        },
    ),
    Trait(
        "full_batch",
        "In a single pass: no row is padded or spare, and every request is at the context limit",
        _full_batch,
        of_batches=True,
        in_plain_cases=True,
    ),
    _minor_trait(
        "overlap", "In a history: results arrive one step late", stage="history", percent=60
    ),
    _minor_trait(
        "prefill_chunk",
        "In a history: the size of a prefill chunk",
        stage="history",
        values=_prefill_chunks,
        percent=40,
        most=1 << 20,
        rules={"prefill_chunk must be whole pages": lambda c: c.prefill_chunk % c.page_size == 0},
    ),
    _minor_trait(
        "rejection",
        "Rejection sampling of a chain, not the tree sampler",
        stage="history",
        percent=15,
        rules={
            "rejection is for sampling or loop, with topk 1": lambda case: (
                case.mode.record.family != "pass" and case.topk == 1
            ),
            "rejection is for eagle, eagle3 and multi_layer": lambda case: (
                case.algorithm in ("eagle", "eagle3", "multi_layer")
            ),
        },
    ),
    Trait(
        "temperature_len",
        "Grok's `xai_temperature_len`: past this position, scores grow with its logarithm",
        stage="layer",
        values=lambda case: (2, 8, 64, 1024),
        percent=6,
        most=1 << 20,
        rules={
            "temperature_len must be 2 or more": lambda case: case.temperature_len != 1,
            "temperature_len is for full, causal layers with no sinks or mla": lambda case: (
                not (_local(case) or case.bidirectional or case.sinks or case.mla)
            ),
        },
        served_by=("triton",),
    ),
    _setting(
        "adaptive",
        "`--speculative-adaptive`, from 0 to `steps` + 2 steps",
        *("eagle", "eagle3"),
        percent=45,
        rules={"adaptive needs topk 1": lambda case: case.topk == 1},
    ),
    _setting("token_map", "the draft knows only some tokens", "eagle", "eagle3", percent=15),
    _setting("chained", "each draft model is fed the states of the one before", "multi_layer"),
    _setting("causal_block", "the draft's attention is causal", "dflash", "dspark"),
    _setting("from_anchor", "the block's first row drafts too", "dspark", percent=50),
    _setting(
        "selector",
        "DFlash2, whose draft walks a path through each row's likeliest tokens",
        "dflash",
        percent=40,
        rules={"selector needs a draft to select": lambda case: case.steps},
        needed_by=("ragged", "compact"),
    ),
    _setting(
        "compact",
        "a ragged verify leaves the rest out, and packs its rows",
        *("dspark", "dflash"),
        percent=25,
        rules=_HAS_CONFIDENCE,
        implies=("ragged",),
    ),
    _setting(
        "ragged",
        "each request may accept only as many drafts as it is confident of",
        *("dspark", "dflash"),
        percent=20,
        rules=_HAS_CONFIDENCE,
        shrinks_with=("compact",),
    ),
    _setting(
        "draft_window",
        "`--speculative-draft-window-size`",
        "dflash",
        values=lambda case: [case.draft_tokens + more for more in (0, 1, 3, 8)],
        most=1 << 20,
        rules={"draft_window holds a block": lambda c: not 0 < c.draft_window < c.draft_tokens},
    ),
    _setting(
        "trie_depth",
        "the longest run that is remembered; 0 is 18",
        "ngram",
        values=lambda case: (2, 3, 4, 6),
        percent=50,
        most=1024,
        rules={"trie_depth must be 2 or more": lambda case: case.trie_depth != 1},
    ),
    _setting("by_frequency", "the match type is `PROB`, not `BFS`", "ngram", percent=40),
    _setting(
        "local_draft",
        "the draft's layers have the target's window or chunk",
        *("eagle", "eagle3", "standalone"),
        rules={"local_draft needs a window or a chunk": _local},
    ),
    _minor_trait(
        "prefill_graph",
        "In a history: prefills are replayed from breakable graphs, padded to a power of two",
        stage="history",
        percent=35,
        rules={"prefill_graph needs graph execution": lambda case: case.execution == "graph"},
    ),
    _minor_trait(
        "small_graphs",
        "In a history: the largest batch has no graph, and so runs eagerly between replays",
        stage="history",
        percent=20,
        rules={"small_graphs needs graph execution": lambda case: case.execution == "graph"},
    ),
    _setting(
        "mixed_chunk",
        "running requests decode one token inside a prefill",
        *("eagle", "eagle3", "multi_layer", "dflash", "dspark"),
        percent=40,
        rules={"mixed_chunk needs a prefill_chunk": lambda case: case.prefill_chunk},
    ),
    _setting(
        "dp_attention",
        "this is one of two ranks of DP attention, and the other's batches are made up",
        *("eagle", "eagle3", "multi_layer", "dflash", "dspark"),
        percent=12,
        rules={
            "SGLang turns adaptive off with dp_attention": lambda case: not case.adaptive,
            "SGLang refuses a ragged dflash with dp_attention": lambda case: (
                not (case.selector and case.ragged)
            ),
        },
    ),
    _minor_trait(
        "long_runs",
        "In a history: the text seldom forks and the draft seldom errs, so deep drafts pass",
        stage="history",
        percent=8,
    ),
    _minor_trait(
        "state",
        "The kind of recurrent layer that the target has besides its attention",
        words=get_args(StateKind),
        rules={
            f"state is for {', '.join(STATE_MODES)}": lambda case: case.mode in STATE_MODES,
            "a model with state has no window, chunk or index_topk": lambda case: (
                not (_local(case) or case.index_topk)
            ),
            "in a history with state, just kda has mla": lambda case: (
                not case.is_history or case.mla == (case.state == "kda")
            ),
            "no model with state has a frozen_kv_mtp or uno draft": lambda case: (
                case.algorithm not in ("frozen_kv_mtp", "uno")
            ),
        },
        shrinks_with=("no_buffer", "lazy_buffer"),
    ),
    _minor_trait(
        "no_buffer",
        "With `state`: `--mamba-radix-cache-strategy no_buffer`, not `extra_buffer`",
        stage="history",
        percent=60,
        rules={
            "no_buffer needs a state, pages of 1 and no overlap": lambda case: (
                case.recurrent and case.page_size == 1 and not case.overlap
            )
        },
    ),
    _minor_trait(
        "lazy_buffer",
        "With `state`: `--mamba-radix-cache-strategy extra_buffer_lazy`",
        stage="history",
        percent=30,
        rules={
            "lazy_buffer needs a state and overlap": lambda case: case.recurrent and case.overlap
        },
    ),
    _minor_trait(
        "sparse",
        "DeepSeek's sparse attention: an indexer selects the keys of each query",
        lambda case: bool(case.index_topk),
        served_by=("dsa",),
    ),
    _minor_trait(
        "index_topk",
        "With `sparse`: how many keys a query selects",
        most=2048,
        rules={
            "index_topk needs mla": lambda case: case.mla,
            # FlashMLA's sparse prefill takes no other.
            "index_topk must be a multiple of 128": lambda case: case.index_topk % 128 == 0,
            f"index_topk is for {', '.join(SPARSE_ALGORITHMS)}": lambda case: (
                case.algorithm in SPARSE_ALGORITHMS
            ),
        },
        shrinks_with=("own_chain", "index_share"),
    ),
    _minor_trait(
        "own_chain",
        "With `sparse`: the model's config has `dsa_draft_attends_to_own_chain`",
        rules={"own_chain needs index_topk": lambda case: case.index_topk},
    ),
    _setting(
        "index_share",
        "a sparse draft's steps reuse the selection of the token before them",
        "eagle",
        percent=70,
        rules={"index_share needs index_topk, and no own_chain": _may_share_its_index},
    ),
    _minor_trait(
        "few_marks",
        "In a single pass of one long request: only some thousands of its keys are told apart",
        rules={"few_marks is for single passes": lambda case: case.mode.record.family == "pass"},
    ),
    *map(_asking, ASKS),
    *map(_switched, SWITCHES.values()),
)
STORED_TRAITS = tuple(trait for trait in TRAITS if trait.name in Case.__struct_fields__)
