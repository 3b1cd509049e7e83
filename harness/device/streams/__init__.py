"""A GPU's streams and memories on a CPU. Work still runs at once, and is only accounted for."""
