"""The oracle for the speculative samplers."""
