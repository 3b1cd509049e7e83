"""Runs cases: backends, oracles, workers, the search, the command line and the pytest plugin."""
