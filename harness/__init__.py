"""How cases are tried: backends, oracles, workers, shrinking and the two front ends."""
