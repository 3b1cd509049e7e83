"""One record per backend: what it needs, what it refuses, and what drives it."""
