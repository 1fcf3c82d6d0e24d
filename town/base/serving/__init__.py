"""Serving an ASGI app: the port, the accept loop, and who may call."""
