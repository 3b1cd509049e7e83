"""Runs one forward pass on a real backend, with real pools and a model that has no weights."""
