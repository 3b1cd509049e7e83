"""CI support: GPU classes, registered tests, changed files and slash commands."""
