"""For each speculative algorithm, the oracle of each model call and each draft."""
