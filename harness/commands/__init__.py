"""The subcommands of `specdiff`."""
