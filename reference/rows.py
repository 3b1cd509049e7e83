"""What a toy model is given for one token, and what it sees."""

from typing import NamedTuple

NO_HIDDEN = (0, 0)


class Row(NamedTuple):
    """One token's passage through a model."""

    token: int
    position: int
    hidden: tuple[int, int]  # its input; NO_HIDDEN in the target
    seen: int  # the digest of the keys that it attends to, in all layers
