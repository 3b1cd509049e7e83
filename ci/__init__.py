"""Where suites run: the GPU classes."""
