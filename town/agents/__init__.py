"""The agent API, its host and journal, and clients of the daemon."""
