"""The one dispatcher, and the handlers behind each operation."""
