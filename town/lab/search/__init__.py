"""The Lab's part in a search.

A *site* is a kind of moment in an agent's turn, such as a candidate that has counted a vote and now sends an
append. A *behaviour* is a kind of turn, with what led to it. The *nemesis* strikes at sites as a run unfolds,
and writes down each strike as an ordinary fault, so that a plain run of those faults goes the same way.
"""
