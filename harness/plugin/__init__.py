"""The pytest plugin: its options, the `specdiff` fixture and the summary."""
