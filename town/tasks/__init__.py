"""ATP tasks: running ATL for agents, and the facts that they share."""
