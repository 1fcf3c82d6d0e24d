"""Surround: run any agent as it is, play everything that it calls, and break that on purpose.

A *seal* holds the agent in. A *driver* asks it something. What it dials is read by a *wire* into a *call*,
which passes the *boundary*: there it is recorded in the *history*, may meet a *fault*, and is answered by
a *responder*. *Checks* judge the history against that of the *clean run*.
"""
