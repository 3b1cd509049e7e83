"""Supervised processes that run cases, since a device assert ruins the one that hits it."""
