"""The Lab's evaluator.

A plugin's invariants are code, and verifying runs none. Their stages are read from the
`invariant_judged` events that the run recorded.
"""

from town.lab.checks.judge import evaluate

VERSION = "town-lab-1"

__all__ = ["VERSION", "evaluate"]
