"""A2A's JSON-RPC binding, versions 1.0 and 0.3, as one set of values. Written strictly, read leniently."""
