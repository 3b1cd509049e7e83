"""Has SGLang resolve a launch command and build its models, with no GPU and no weights."""
