"""The Case record: everything needed to derive one test's tensors."""

import hashlib
from typing import Literal

import msgspec

from specdiff.reference.modes import Mode

Dtype = Literal["float16", "bfloat16"]
KVDtype = Literal["auto", "fp8_e4m3", "fp8_e5m2"]
Execution = Literal["eager", "graph"]

SPECULATIVE_MODES = frozenset({Mode.TARGET_VERIFY, Mode.DRAFT_DECODE, Mode.DRAFT_EXTEND_V2})
PREFILL_MODES = frozenset({Mode.EXTEND, Mode.MIXED, Mode.SPLIT_PREFILL})
# Modes in which a request states its own number of new tokens.
EXTENDING_MODES = PREFILL_MODES | {Mode.DLLM_EXTEND, Mode.DRAFT_EXTEND}
DRAFT_MODES = frozenset({Mode.DRAFT_DECODE, Mode.DRAFT_EXTEND, Mode.DRAFT_EXTEND_V2})


class Record(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Defaults are left out when stored, so a new field changes neither old files nor old ids."""


class Request(Record, frozen=True):
    prefix: int  # tokens already cached
    extend: int = 0  # new tokens, in EXTENDING_MODES
    tree: tuple[int, ...] = ()  # parents of verify nodes 1, 2, ... when topk > 1
    shared: int = 0  # leading tokens whose pages it shares with the batch's first request
    # In a history, `prefix` is the prompt's length. Ticks are turns of the scheduler's loop.
    arrives: int = 0
    limit: int = 0  # max_new_tokens; 0 runs to the context limit
    stop: int = 0  # its nth output token is a stop token
    abort: int = 0  # the tick at which the client aborts it


Batch = tuple[Request, ...]


class Case(Record, frozen=True):
    """One forward pass, or one history, on one deployment. docs/formats.md describes each field."""

    mode: Mode
    requests: Batch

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
    bidirectional: bool = False
    bidirectional_decoder: bool = False

    topk: int = 0
    steps: int = 0
    draft_tokens: int = 0
    host_lens: bool = False
    late_tree: bool = False
    rejection: bool = False

    page_size: int = 1
    context_len: int = 256

    execution: Execution = "eager"
    padding: int = 0
    spare: int = 0
    earlier: tuple[Batch, ...] = ()

    overlap: bool = False
    prefill_chunk: int = 0
    pool: int = 0
    max_running: int = 0
    retractions: tuple[int, ...] = ()

    seed: int = 0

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
    def batches(self) -> tuple[Batch, ...]:
        return (*self.earlier, self.requests)

    @property
    def max_batch_size(self) -> int:
        return len(self.requests) + self.padding + self.spare

    @property
    def judged_mode(self) -> Mode:
        """The pass whose output is checked: idle and prebuilt are judged by what follows them.

        Sampling has the shape of the verify that comes before it.
        """
        if self.mode in (Mode.IDLE, Mode.PREBUILT, Mode.SAMPLING):
            return Mode.TARGET_VERIFY if self.topk else Mode.DECODE
        return self.mode

    def new_tokens(self, request: Request) -> int:
        match self.judged_mode:
            case Mode.DECODE:
                return 1
            case Mode.DRAFT_DECODE:
                # The last step's tokens are only ranked; they never pass through the model.
                return self.topk * (self.steps - 1)
            case Mode.TARGET_VERIFY | Mode.DRAFT_EXTEND_V2:
                return self.draft_tokens
            case _:
                return request.extend

    def seq_len(self, request: Request) -> int:
        """The request's length, leaving out tokens that are still speculative."""
        if self.mode == Mode.LOOP:
            return request.prefix + request.limit if request.limit else self.context_len - 2
        speculative = self.judged_mode in SPECULATIVE_MODES
        return request.prefix + (0 if speculative else self.new_tokens(request))

    def replace(self, **changes: object) -> "Case":
        return msgspec.structs.replace(self, **changes)

    def __str__(self) -> str:
        """The settings that differ from their defaults, for failure reports."""
        settings = msgspec.to_builtins(self)
        for shown_elsewhere in ("mode", "execution", "requests", "seed"):
            settings.pop(shown_elsewhere, None)
        if self.earlier:
            settings["earlier"] = [[r.prefix for r in batch] for batch in self.earlier]
        if self.retractions:
            settings["retractions"] = list(self.retractions)
        settings["prompts" if self.mode == Mode.LOOP else "prefixes"] = [
            r.prefix for r in self.requests
        ]
        for field in Request.__struct_fields__[1:]:
            if any(values := [getattr(r, field) for r in self.requests]):
                settings[field] = msgspec.json.decode(msgspec.json.encode(values))
        return " ".join(f"{name}={value}".replace(" ", "") for name, value in settings.items())
