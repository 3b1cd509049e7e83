"""Runs a failing case again, line by line, to find where in SGLang it goes wrong."""
