"""A pool: a queue of tasks, the facts that their workers share, and the owners who may use it.

`state` is what it holds, `facts` is its log, and `calls` is what the daemon asks of it. `machine` joins the
rules in `access`, `claims` and `exhibits`.
"""
