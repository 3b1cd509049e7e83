"""Tools built on the search: bisect, revert checks, benchmarks, mutants and changed lines."""
