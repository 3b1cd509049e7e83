"""Writes a finding as a test, a bug report or a diff."""
