"""What specdiff knows about a speculative algorithm."""

from collections.abc import Callable
from dataclasses import dataclass

from specdiff.cases.case import Case
from specdiff.reference.modes import Mode

TOYS = "specdiff.harness.sglang_adapter.loop"
ORACLES = "specdiff.harness.oracles.history.drafts"


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    """In a case, `steps` is always the depth of the draft, whatever the server calls it."""

    name: str
    worker: str  # SGLang's class
    server_flags: Callable[[Case], dict[str, object]]
    passes: tuple[Mode, ...] = (Mode.EXTEND, Mode.TARGET_VERIFY)  # those that its server runs
    share: int = 1  # of the histories that are drawn
    # The usual values in a history; the edges are among them.
    topks: tuple[int, ...] = (1,)
    steps: tuple[int, ...] = (1, 2, 2, 3, 3, 4, 5)
    most_topk: int = 64
    most_draft_tokens: Callable[[int, int], int] = lambda topk, steps: steps + 1
    # What is kept free at the end of a request's context, and the KV slots of one step.
    reserved_tokens: Callable[[Case], int] = lambda case: 0
    draft_slots: Callable[[Case], int] = lambda case: case.draft_tokens
    captured: int = 0  # how many of the target's inner hidden states its draft is fed
    drafts_blocks: bool = False  # its draft sees its whole block, unless `causal_block`
    own_verify: bool = False  # its verify is not EAGLE's, and so is also tested as a single pass
    shares_layers: bool = False  # its draft attends through the target's layers
    rejected_asks: tuple[str, ...] = ()  # for these, SGLang by default turns a request away
    sure_tokens: int = 1  # those that a step gives besides the accepted drafts
    # As `module:name`, since they need torch: the toy models as SGLang loads them, and the oracle
    # for what the draft must be given and must propose.
    toy_target: str = f"{TOYS}.models:TargetToy"
    toy_draft: str = ""
    draft_oracle: str
