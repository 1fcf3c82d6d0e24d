"""Wires turn the bytes that an agent sends into a call, and a reply into bytes. They do no I/O."""
