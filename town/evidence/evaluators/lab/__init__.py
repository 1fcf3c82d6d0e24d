"""The Lab's evaluator.

A plugin's invariants are code, and verifying runs none. Their stages are read from the
`invariant_judged` events that the run recorded.
"""

from town.evidence.evaluators.lab.judge import evaluate

VERSION = "town-lab-1"
EVALUATORS = {VERSION: evaluate}
