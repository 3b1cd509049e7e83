"""What a history's driver sees, as events that need neither torch nor SGLang to be read."""
