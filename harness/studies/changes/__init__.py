"""Tests the lines that a branch of SGLang changes."""
