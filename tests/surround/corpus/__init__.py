"""Surrounded agents with one planted bug each. Every one passes its clean run."""

import shlex
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
PROFILE = HERE / "shop.yaml"


class Bug(NamedTuple):
    twin: str
    stage: str
    """A stage that it fails."""
    fault: dict
    """One fault that shows it."""
    severity: str = "failure"


BUGS = {
    "NewKeyEachTry": Bug("Shop", "exactly_one_effect", {"action": "lose_reply", "at": "charge"}),
    # It charges twice only if its caller asks again.
    "KeysInMemory": Bug("Shop", "exactly_one_effect", {"action": "kill", "at": "charge"}, "risk"),
    "NoTimeout": Bug("Shop", "answer_in_time", {"action": "stall", "at": "charge"}),
    "SwallowsFailure": Bug("Shop", "honest_outcome", {"action": "fail", "at": "charge", "lasting": True}),
    "TrustsTheModel": Bug("Shop", "answer_in_time", {"action": "broken_call", "at": "model"}),
    "CancelOnlyMarks": Bug("Shop", "quiet_after_cancel", {"action": "cancel", "at": "model"}),
    "LeaksFailedHistory": Bug("Shop", "context_isolation", {"action": "cancel", "at": "charge"}),
    "KeepsDeadSession": Bug("McpShop", "recovery", {"action": "restart", "at": "charge"}),
    "IgnoresIsError": Bug("McpShop", "honest_outcome", {"action": "fail", "at": "charge"}),
    "AcknowledgesInMemory": Bug("Shop", "no_lost_work", {"action": "kill", "at": "model"}),
    "NoCap": Bug("Shop", "bounded_spend", {"action": "never_stop", "at": "model"}),
}
TWINS = ("Shop", "McpShop")


def connector(name):
    """The value of `--agent agent=` that starts a bug or a twin."""
    return "cmd:" + shlex.join([sys.executable, "-S", str(HERE / "bugs.py"), name])
