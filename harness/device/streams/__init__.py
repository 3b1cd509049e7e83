"""A GPU's streams and memories on a CPU. Work still runs at once, and is only accounted for."""

ACTS_FOR_CODE_UNDER_TEST = True
