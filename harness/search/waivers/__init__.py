"""Decides which failures are known issues."""
