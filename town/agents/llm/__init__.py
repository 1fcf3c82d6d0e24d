"""A Track participant played by a model. The harness owns the connection, the fence and the journal."""
