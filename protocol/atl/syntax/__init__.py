"""From source text to a checked tree: `lines`, then `parser` and `whitelist`, then `checks`."""
