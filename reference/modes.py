"""The modes, each with a record of what it means. Free of torch, for the command line."""

from enum import Enum, StrEnum, auto
from typing import Literal, NamedTuple

FamilyName = Literal["pass", "history", "model", "sampling"]


class Layout(Enum):
    """The new tokens that a pass gives to each request."""

    STATED = auto()  # a chain of `Request.extend` tokens
    ONE = auto()
    CHAIN = auto()  # a chain of `draft_tokens` tokens
    TREE = auto()  # `draft_tokens` nodes, whose parents are in `Request.tree`
    BRANCHES = auto()  # `topk` chains, which grow by one token in each model call
    NEXT = auto()  # those of the decode or verify by which the mode is judged


class ModeRecord(NamedTuple):
    layout: Layout
    speculation: Literal["never", "optional", "always"]  # whether its server has a draft model
    family: FamilyName = "pass"
    prefills: bool = False
    on_draft: bool = False  # it runs on the draft model
    graphs: bool = True  # it can be replayed from a graph


class Mode(StrEnum):
    """SGLang's ForwardModes in lower case, multi-step draft decode, histories and the sampler.

    A history's models are toys in LOOP, and SGLang's real classes in MODEL.
    """

    EXTEND = "extend"
    DECODE = "decode"
    MIXED = "mixed"
    TARGET_VERIFY = "target_verify"
    DRAFT_DECODE = "draft_decode"
    DRAFT_EXTEND_V2 = "draft_extend_v2"
    DRAFT_EXTEND = "draft_extend"
    SPLIT_PREFILL = "split_prefill"
    DLLM_EXTEND = "dllm_extend"
    IDLE = "idle"
    PREBUILT = "prebuilt"
    LOOP = "loop"
    SAMPLING = "sampling"
    MODEL = "model"

    @property
    def record(self) -> ModeRecord:
        return _RECORDS[self]

    @property
    def speculative(self) -> bool:
        """Whether its new tokens may yet be rejected."""
        return self.record.layout in (Layout.CHAIN, Layout.TREE, Layout.BRANCHES)


_RECORDS = {
    Mode.EXTEND: ModeRecord(Layout.STATED, "optional", prefills=True, graphs=False),
    Mode.DECODE: ModeRecord(Layout.ONE, "never"),
    Mode.MIXED: ModeRecord(Layout.STATED, "optional", prefills=True, graphs=False),
    Mode.TARGET_VERIFY: ModeRecord(Layout.TREE, "always"),
    Mode.DRAFT_DECODE: ModeRecord(Layout.BRANCHES, "always", on_draft=True),
    Mode.DRAFT_EXTEND_V2: ModeRecord(Layout.CHAIN, "always", on_draft=True),
    Mode.DRAFT_EXTEND: ModeRecord(Layout.STATED, "always", on_draft=True, graphs=False),
    # Running the layers apart does not change the answer.
    Mode.SPLIT_PREFILL: ModeRecord(Layout.STATED, "never", prefills=True, graphs=False),
    # One block, whose bidirectional layers let it see itself whole.
    Mode.DLLM_EXTEND: ModeRecord(Layout.STATED, "never"),
    # An idle pass has no answer of its own: the batch that follows it must be unharmed.
    Mode.IDLE: ModeRecord(Layout.NEXT, "optional"),
    # Where the prefix was computed does not change the answer.
    Mode.PREBUILT: ModeRecord(Layout.NEXT, "never"),
    # A request states its prompt, and the scheduler lays out each pass.
    Mode.LOOP: ModeRecord(Layout.STATED, "always", "history"),
    Mode.MODEL: ModeRecord(Layout.STATED, "always", "model"),
    Mode.SAMPLING: ModeRecord(Layout.NEXT, "always", "sampling"),
}

SINGLE_FORWARD_MODES = tuple(mode for mode in Mode if mode.record.family == "pass")
PREFILL_MODES = tuple(mode for mode in Mode if mode.record.prefills)
