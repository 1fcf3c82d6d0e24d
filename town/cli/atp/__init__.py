"""The subcommands of `town atp`."""
