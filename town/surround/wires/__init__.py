"""A *wire* turns the bytes that an agent sends into a *call*, and a result into bytes. It does no I/O."""
