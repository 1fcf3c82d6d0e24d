"""The `town` command. Modules here import what they need inside their functions, to start quickly."""

from town.cli.app import main

__all__ = ["main"]
