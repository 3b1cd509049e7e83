"""The sizes of a case's recurrent layers."""

from specdiff.cases.case import Case

STATES = ("gdn", "mamba2", "kda")
# In a single pass, for one request: three of the kernels' chunks. More would blur the probe.
MOST_NEW_TOKENS = 192
# The toy has a register for each position, and SGLang's kernels take up to 256.
MOST_REGISTERS = 256


def checkpoint_spacing(case: Case) -> int:
    """The tokens between two checkpoints. Only Mamba2's kernels let a model choose its chunk."""
    return max(16 if case.state == "mamba2" else 64, case.page_size)


def positions_used(case: Case) -> int:
    """Under overlap, two steps may go on past the context limit."""
    return case.context_len + 2 * case.most_draft_tokens


def state_size(case: Case) -> int:
    """The size of a head, for K and V alike."""
    if not case.is_history:
        return case.head_dim
    return MOST_REGISTERS if positions_used(case) > MOST_REGISTERS // 2 else MOST_REGISTERS // 2
