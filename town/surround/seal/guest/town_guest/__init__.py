"""Town's hooks, and the processes that keep a kernel seal.

The hooks run on the agent's own interpreter, so they use only the standard library of Python 3.9.
"""
