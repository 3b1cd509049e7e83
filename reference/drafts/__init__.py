"""For each speculative algorithm: what its draft must be given, and what it must propose."""
