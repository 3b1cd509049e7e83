"""Ranks as forked processes, and the seeded coordinator that carries what passes between them."""
