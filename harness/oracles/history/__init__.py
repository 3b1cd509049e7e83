"""Oracles for a history: what is sent to a scheduler, what it reports, and the checks."""
