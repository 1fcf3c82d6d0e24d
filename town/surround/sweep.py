"""The faults that are worth trying, given what an agent did in a run."""

from collections.abc import Iterable

from protocol.records import Event
from town.surround.checks.v1.ledger import FIRST
from town.surround.checks.v1.profile import (
    CALLER_ACTIONS,
    MODEL,
    MODEL_ACTIONS,
    TOOL_ACTIONS,
    Fault,
)


def single_faults(events: Iterable[Event]) -> list[Fault]:
    """Every fault at every call of the first request. Stalls, which take time, come last."""
    faults = [Fault("retry")]
    for event in events:
        if event.kind in ("tool_called", "model_called") and event.detail["request"] == FIRST:
            at, nth = event.detail["to"], event.detail["nth"]
            actions = (*(MODEL_ACTIONS if at == MODEL else TOOL_ACTIONS), *CALLER_ACTIONS)
            faults += [Fault(action, at, nth) for action in actions]
            # One failure is often hidden by a retry. An outage shows what the agent does when those run out.
            faults.append(Fault("fail", at, nth, lasting=True))
    return sorted(faults, key=lambda fault: fault.action == "stall")
