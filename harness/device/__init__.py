"""Graphs, guard bands and other wrappers around the device that the code under test uses."""

ACTS_FOR_CODE_UNDER_TEST = True
