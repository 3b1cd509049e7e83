"""Whole histories: what is sent to a scheduler, what it reports, and the oracles on that."""
