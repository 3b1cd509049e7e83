"""Ranks as forked processes, and the seeded coordinator that carries all that passes between them."""
