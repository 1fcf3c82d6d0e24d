"""When a Track run has shown all that it will."""

import math

from town.track.checks.history import History
from town.track.plan import Plan

# Long enough to catch a second response that follows the ack.
_AFTERTHOUGHT_S = 0.3


def quiet_allowed_s(plan: Plan, history: History) -> tuple[float, bool]:
    """How long to wait for the next event, and whether it is a failure to finish if none comes."""
    if history.of("harness_refused_grant"):
        return 0.0, False
    gone = {event.subject for event in history.of("participant_exited")}
    if _is_work_due(history, gone):
        return _patience_s(plan, history), True
    users = [name for name in plan.found.profile.roles if plan.connector(name).kind != "scripted"]
    if all(name in gone for name in users):
        return 0.0, False
    acked_first = len(history.responses) < len(history.processed_requests)
    if acked_first and history.seller not in gone:
        return min(history.profile.lease_seconds, plan.patience_s), False
    return _AFTERTHOUGHT_S, False


def _is_work_due(history: History, gone: set[str]) -> bool:
    if not history.requests:
        return history.buyer not in gone
    if any(inbox and name not in gone for name, inbox in history.unfinished.items()):
        return True
    if history.of("claim_withheld") and not history.of("stale_fence_rejected"):
        return True
    repeat_is_due = "duplicate_delivery" in history.profile.named_faults and history.seller not in gone
    return repeat_is_due and bool(history.processed_requests) and not history.of("duplicate_offered")


def _patience_s(plan: Plan, history: History) -> float:
    waiting_on_a_person = any(
        connector.kind == "external" and not history.of("participant_joined", name)
        for name, connector in plan.agents.items()
    )
    if plan.timeout_s or waiting_on_a_person:
        return math.inf
    return max(plan.patience_s, 2 * history.profile.lease_seconds)
