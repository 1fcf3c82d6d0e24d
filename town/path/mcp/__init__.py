"""Probing someone else's MCP server with the official client."""
