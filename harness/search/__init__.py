"""Plans cases, runs them on workers, reviews known issues and shrinks failures. No torch."""
