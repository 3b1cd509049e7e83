"""What specdiff knows about a speculative algorithm."""

from collections.abc import Callable
from dataclasses import dataclass

from specdiff.cases.case import Case, Rules
from specdiff.cases.choices import Chooser
from specdiff.reference.modes import Mode


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    name: str
    passes: tuple[Mode, ...]  # those that a server with this algorithm runs
    server_flags: Callable[[Case], dict[str, object]]
    most_draft_tokens: Callable[[int, int], int]  # for a topk and steps
    reserved_tokens: Callable[[Case], int]  # what is kept free at the end of a request's context
    draft_slots: Callable[[Case], int]  # the most KV slots that one step takes for a request
    draw_tree: Callable[[Case, Chooser], tuple[int, ...]]
    tree_rules: Callable[[Case, tuple[int, ...]], Rules]
    # As `module:name`, since they need torch: the toy target and draft of a history, and the
    # oracle for what that draft must be given and must propose.
    toy_models: str
    draft_oracle: str
