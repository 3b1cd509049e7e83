"""The Case record: everything needed to derive one test's tensors."""

import hashlib
import re
import sys
from collections.abc import Iterator
from typing import Literal

import msgspec

from specdiff.cases.typed import replaced, require_types
from specdiff.reference.modes import Layout, Mode

Dtype = Literal["float16", "bfloat16"]
KVDtype = Literal["auto", "fp8_e4m3", "fp8_e5m2"]
Execution = Literal["eager", "graph"]
StateKind = Literal["none", "gdn", "mamba2", "kda"]
Penalty = Literal["frequency", "presence", "repetition", "min_tokens"]
Ask = Literal[Penalty, "bias", "grammar", "sampling", "stop_text", "logprobs", "hidden_states"]
CommandKind = Literal[
    "pause",
    "retract",
    "retract_and_flush",
    "flush",
    "running_timeout",
    "waiting_timeout",
    "update",
    "update_target",
    "update_draft",
    "update_in_place",
]

# Whether each rule holds, and its text. Lazy, so that a rule may rely on those before it.
Rules = Iterator[tuple[object, str]]

# The scheduler stops a request this many tokens short of the context length.
CONTEXT_MARGIN = 2


class Record(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Base of stored records. Omits defaults, so a new field changes no old file or id."""


class Request(Record, frozen=True):
    prefix: int  # tokens already cached
    extend: int = 0  # new tokens, where the mode's layout is STATED, and in a compact verify
    tree: tuple[int, ...] = ()  # parents of verify nodes 1, 2, ... when topk > 1
    shared: int = 0  # leading tokens whose pages it shares with the batch's first request
    # In a history, `prefix` is the prompt's length. Ticks are turns of the scheduler's loop.
    arrives: int = 0
    limit: int = 0  # max_new_tokens; 0 runs to the context limit
    stop: int = 0  # its nth output token is a stop token
    abort: int = 0  # the tick at which the client aborts it
    asks: tuple[Ask, ...] = ()  # what it asks for besides greedy tokens
    rank: int = 0  # of DP attention, to which it is sent

    def __post_init__(self) -> None:
        require_types(self)


class Command(Record, frozen=True):
    """What is done to a history's server, from this tick on."""

    tick: int
    kind: CommandKind

    def __post_init__(self) -> None:
        require_types(self)


Batch = tuple[Request, ...]


class _Positional(Record, frozen=True):
    mode: Mode
    requests: Batch


class Case(_Positional, frozen=True, kw_only=True):
    """One forward pass, or one history, on one deployment. docs/formats.md describes each field."""

    q_heads: int = 1
    kv_heads: int = 1
    head_dim: int = 64
    v_head_dim: int = 0  # 0: as head_dim
    dtype: Dtype = "float16"
    kv_dtype: KVDtype = "auto"
    mla: bool = False
    kv_capacity: int = 0

    window: int = 0
    chunk: int = 0
    full_layers: bool = False
    swa_pool: bool = False
    swa_target: bool = False
    sinks: bool = False
    softcap: int = 0
    temperature_len: int = 0
    bidirectional: bool = False
    bidirectional_decoder: bool = False

    state: StateKind = "none"
    no_buffer: bool = False
    lazy_buffer: bool = False
    index_topk: int = 0
    own_chain: bool = False
    index_share: bool = False

    algorithm: str = "eagle"
    topk: int = 0
    steps: int = 0
    draft_tokens: int = 0
    host_lens: bool = False
    late_tree: bool = False
    rejection: bool = False
    adaptive: bool = False
    token_map: bool = False
    chained: bool = False
    local_draft: bool = False
    causal_block: bool = False
    from_anchor: bool = False
    selector: bool = False
    ragged: bool = False
    compact: bool = False
    draft_window: int = 0
    trie_depth: int = 0
    by_frequency: bool = False

    page_size: int = 1
    context_len: int = 256

    execution: Execution = "eager"
    padding: int = 0
    spare: int = 0
    earlier: tuple[Batch, ...] = ()
    prefill_graph: bool = False
    small_graphs: bool = False

    overlap: bool = False
    prefill_chunk: int = 0
    mixed_chunk: bool = False
    pool: int = 0
    max_running: int = 0
    retractions: tuple[int, ...] = ()
    commands: tuple[Command, ...] = ()
    hicache: bool = False
    switches: tuple[str, ...] = ()

    attn_tp: int = 1
    dp_attention: bool = False
    dp_ranks: int = 2  # if it has DP attention
    pp: int = 1
    disaggregated: bool = False
    prefill_tp: int = 0  # 0: as attn_tp

    long_runs: bool = False
    few_marks: bool = False
    seed: int = 0

    model: str = "toy"
    draft: str = "toy"
    model_option: str = "none"
    draft_option: str = "none"
    # A user's own configs, made tiny, as JSON. They take the place of the records'.
    model_config: str = ""
    draft_config: str = ""

    def __post_init__(self) -> None:
        require_types(self)
        # msgspec omits a default only if it is that very object, and a file may spell it out.
        for name in ("model", "draft", "model_option", "draft_option"):
            msgspec.structs.force_setattr(self, name, sys.intern(getattr(self, name)))

    @property
    def id(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self, order="sorted")).hexdigest()[:12]

    @property
    def value_dim(self) -> int:
        return self.v_head_dim or self.head_dim

    @property
    def fp8(self) -> bool:
        return self.kv_dtype != "auto"

    @property
    def recurrent(self) -> bool:
        return self.state != "none"

    @property
    def batches(self) -> tuple[Batch, ...]:
        return (*self.earlier, self.requests)

    @property
    def max_batch_size(self) -> int:
        return len(self.requests) + self.padding + self.spare

    @property
    def most_running(self) -> int:
        return self.max_running or len(self.requests)

    @property
    def attn_dp(self) -> int:
        return self.dp_ranks if self.dp_attention else 1

    @property
    def tp(self) -> int:
        return self.attn_tp * self.attn_dp

    @property
    def stages(self) -> int:
        """Those of the longest pipeline among its servers."""
        return 2 if "prefill_pp" in self.switches else self.pp

    @property
    def needs_several_gpus(self) -> bool:
        """Whether some server has several ranks. Two servers of one rank can share a GPU."""
        return self.tp * self.stages > 1 or bool(self.prefill_tp)

    @property
    def has_peers(self) -> bool:
        """Whether more than one process plays it."""
        return self.needs_several_gpus or self.disaggregated

    @property
    def judged_mode(self) -> Mode:
        """The pass whose output is checked: idle and prebuilt are judged by what follows them.

        Sampling has the shape of the verify that comes before it.
        """
        if self.mode.record.layout == Layout.NEXT:
            return Mode.TARGET_VERIFY if self.topk else Mode.DECODE
        return self.mode

    @property
    def layout(self) -> Layout:
        return self.judged_mode.record.layout

    @property
    def is_history(self) -> bool:
        return self.mode.record.family in ("history", "model")

    @property
    def has_real_models(self) -> bool:
        return self.mode == Mode.MODEL

    @property
    def has_trees(self) -> bool:
        return self.layout == Layout.TREE and self.topk > 1

    @property
    def drafts_a_block(self) -> bool:
        """Whether the pass is a draft's, in which a block sees itself whole."""
        return self.mode == Mode.TARGET_VERIFY and self.bidirectional

    @property
    def grows_branches(self) -> bool:
        """Whether the pass is several model calls, each adding a token to `topk` branches."""
        return self.layout == Layout.BRANCHES

    @property
    def expands_mla(self) -> bool:
        """Whether the model may project each head's K and V from the latent, as in prefill."""
        return self.mla and self.mode.record.prefills

    @property
    def asks(self) -> set[Ask]:
        """All that any of its requests asks for."""
        return {ask for request in self.requests for ask in request.asks}

    @property
    def may_lack_graphs(self) -> bool:
        """Whether a history with graphs has steps that run eagerly."""
        return self.small_graphs or bool({"no_graph_padding", "dp_coordination"} & {*self.switches})

    @property
    def most_steps(self) -> int:
        """The depth of its deepest draft. Adaptive speculation may go deeper than it starts."""
        return self.steps + 2 if self.adaptive else self.steps

    @property
    def most_draft_tokens(self) -> int:
        return self.draft_tokens + self.most_steps - self.steps

    def new_tokens(self, request: Request) -> int:
        match self.layout:
            case Layout.ONE:
                return 1
            case Layout.BRANCHES:
                # The last step's tokens are only ranked; they never pass through the model.
                return self.topk * (self.steps - 1)
            case Layout.TREE | Layout.CHAIN:
                return request.extend or self.draft_tokens
            case _:
                return request.extend

    def depth(self, request: Request) -> int:
        """How many positions past its prefix a request takes in this pass."""
        return self.steps if self.grows_branches else self.new_tokens(request)

    def seq_len(self, request: Request) -> int:
        """The request's length, leaving out tokens that are still speculative."""
        if self.is_history:
            limit = self.context_len - CONTEXT_MARGIN
            return request.prefix + request.limit if request.limit else limit
        return request.prefix + (0 if self.judged_mode.speculative else self.new_tokens(request))

    def replace(self, **changes: object) -> "Case":
        return replaced(self, changes)

    def __str__(self) -> str:
        """The settings that differ from their defaults, for failure reports."""
        settings = msgspec.to_builtins(self)
        for shown_elsewhere in ("mode", "execution", "requests", "seed"):
            settings.pop(shown_elsewhere, None)
        settings |= {name: "own" for name in ("model_config", "draft_config") if name in settings}
        if self.earlier:
            settings["earlier"] = [[r.prefix for r in batch] for batch in self.earlier]
        if self.retractions:
            settings["retractions"] = list(self.retractions)
        if self.commands:
            settings["commands"] = [f"{one.kind}@{one.tick}" for one in self.commands]
        if self.switches:
            settings["switches"] = list(self.switches)
        settings["prompts" if self.is_history else "prefixes"] = [r.prefix for r in self.requests]
        for field in Request.__struct_fields__[1:]:
            if any(values := [getattr(r, field) for r in self.requests]):
                settings[field] = msgspec.json.decode(msgspec.json.encode(values))
        shown = (f"{name}={value}" for name, value in settings.items())
        return " ".join(re.sub("[ ']", "", setting) for setting in shown)
