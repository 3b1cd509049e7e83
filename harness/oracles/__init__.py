"""Pure functions that judge an observation. Each raises a Violation, or returns."""
