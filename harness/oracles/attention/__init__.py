"""Oracles for one forward pass."""
