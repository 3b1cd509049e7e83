"""The sizes of a history's recurrent layer."""

from specdiff.cases.case import Case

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
    return MOST_REGISTERS if positions_used(case) > MOST_REGISTERS // 2 else MOST_REGISTERS // 2
